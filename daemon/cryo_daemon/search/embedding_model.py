"""A sentence-embedding model under ONNX Runtime. Load it only in a worker: its memory is freed only on exit.

A text is tokenised and run through the model, and the tokens' states are pooled into one unit vector. Texts
are not batched: on a CPU that is no faster, and a quantised model's vectors would depend on their batch.
"""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from cryo_daemon.index.vectors import EmbeddingSpec
from cryo_daemon.store.columns import Array
from cryo_protocol.errors import BadInput, Refused

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_PINS = {
    "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
NOT_INSTALLED = (
    "Search by meaning needs more packages. Run the installer again with --semantic, "
    "or install the checkout with its [semantic] extra."
)

_MAX_TOKENS = 256
_MAX_CHARACTERS = 4096


class MeaningSettings(Struct, frozen=True):
    """The section `[meaning]` of the configuration."""

    # `model` is a repository on Hugging Face. Its files are kept in `folder`, or else in the store.
    model: str = DEFAULT_MODEL
    revision: str | None = None
    folder: str | None = None
    model_file: str = "onnx/model_quantized.onnx"
    tokenizer_file: str = "tokenizer.json"
    model_sha256: str | None = None
    tokenizer_sha256: str | None = None
    pooling: Literal["mean", "cls", "last"] = "mean"
    query_prefix: str = ""
    passage_prefix: str = ""
    # At most this many chunks of one message are embedded, spread over its length.
    turn_chunks: Annotated[int, Meta(ge=1)] = 16
    reply_chunks: Annotated[int, Meta(ge=1)] = 1
    unload_after_seconds: Annotated[float, Meta(ge=0)] = 300.0

    @property
    def wanted_revision(self) -> str | None:
        return self.revision or (_DEFAULT_REVISION if self.model == DEFAULT_MODEL else None)

    @property
    def pins(self) -> dict[str, str | None]:
        """The model's two files, each with the SHA-256 that it must have, if any is known."""
        known = _DEFAULT_PINS if self.wanted_revision == _DEFAULT_REVISION else {}
        given = {self.model_file: self.model_sha256, self.tokenizer_file: self.tokenizer_sha256}
        return {name: pin.lower() if pin else known.get(name) for name, pin in given.items()}


def checked_sha256(path: Path, pin: str | None) -> str:
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Run: cryo models fetch") from None
    if pin not in (None, digest):
        raise BadInput(f"{path} has the SHA-256 {digest}, not {pin}. Run: cryo models fetch --force")
    return digest


class Model:
    """Thread-safe."""

    def __init__(self, folder: Path, settings: MeaningSettings) -> None:
        try:
            import onnxruntime
            import tokenizers
        except ImportError:
            raise Refused(NOT_INSTALLED) from None

        digests = {name: checked_sha256(folder / name, pin) for name, pin in settings.pins.items()}
        self.spec = EmbeddingSpec(
            digests[settings.model_file],
            digests[settings.tokenizer_file],
            settings.pooling,
            settings.query_prefix,
            settings.passage_prefix,
        )
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._truncation = tokenizers.Truncation(_MAX_TOKENS)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(folder / settings.tokenizer_file).compile()
            self._session = onnxruntime.InferenceSession(
                folder / settings.model_file, options, providers=["CPUExecutionProvider"]
            )
            self._inputs = [given.name for given in self._session.get_inputs()]
            self.dimensions = len(self.query("hello"))
        except Exception as error:  # Neither library has a base class for its failures.
            raise BadInput(f"{folder} holds no usable sentence-embedding model: {error}") from None

    def query(self, text: str) -> Array:
        return self._embed(self.spec.query_prefix + text)

    def passage(self, text: str) -> Array:
        return self._embed(self.spec.passage_prefix + text)

    def _embed(self, text: str) -> Array:
        """A unit vector of 32-bit floats."""
        encoded = self._tokenizer.encode(text[:_MAX_CHARACTERS], padding=None, truncation=self._truncation)
        ids = np.array([encoded.ids or [0]], np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size)[None],
        }
        states = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        if states.ndim == 2:  # Otherwise the model has pooled them itself.
            pooling = self.spec.pooling
            states = states.mean(axis=0) if pooling == "mean" else states[0 if pooling == "cls" else -1]
        vector: Array = (states / (np.linalg.norm(states) or 1)).astype(np.float32)
        return vector
