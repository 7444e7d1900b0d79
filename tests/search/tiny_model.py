"""A model small enough to make in a test: each word of a topic has that topic's vector, and others none."""

import json

import numpy as np

TOPICS = [
    "dog puppy hound canine vet",
    "kiln pottery glaze ceramics clay",
    "retry backoff reconnect again timeout",
    "bread sourdough loaf baking yeast",
    "lisbon portugal porto travel flight",
    "hunter2secret",
]
_FLOAT, _INT64 = 1, 7


def write(folder, seed=0):
    words = {word: topic for topic, listed in enumerate(TOPICS) for word in listed.split()}
    vectors = np.random.default_rng(seed).normal(size=(len(TOPICS), 1024))
    table = np.vstack([np.zeros(1024), vectors[list(words.values())]]).astype("<f4")
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx/model_quantized.onnx").write_bytes(_onnx(table))
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *words])}
    tokenizer = dict.fromkeys(("truncation", "padding", "post_processor", "decoder")) | {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def install(store, more=""):
    """Write the model into a store's folder, and configure the store to use it."""
    write(store / "tiny")
    (store / "config.toml").write_text(f'[meaning]\nmodel = "tiny"\nfolder = "tiny"\n{more}')


def _onnx(table):
    """One Gather node. The numbers are those of the fields in onnx.proto."""
    gather = _message((1, "table"), (1, "input_ids"), (2, "states"), (4, "Gather"))
    weights = _message(*((1, size) for size in table.shape), (2, _FLOAT), (8, "table"), (9, table.tobytes()))
    ends = (11, _tensor("input_ids", _INT64, "b", "n")), (12, _tensor("states", _FLOAT, "b", "n", "d"))
    return _message(
        (1, 8), (7, _message((1, gather), (2, "tiny"), (5, weights), *ends)), (8, _message((2, 13)))
    )


def _tensor(name, kind, *dimensions):
    shape = _message(*((1, _message((2, dimension))) for dimension in dimensions))
    return _message((1, name), (2, _message((1, _message((1, kind), (2, shape))))))


def _message(*fields):
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
