"""Building the inverted index of one part.

    version, postings block*, vocabulary page*, block of pairs*, calls, table, trailer

Documents are numbered as in the part's table: each row's title, then its messages. The method is sort-based
inversion. Each *occurrence*, meaning one word in one document, is packed into a 64-bit integer:

    number << 37 | document << 8 | form << 5 | frequency

1. The text is tokenised a chunk at a time. At this point `number` is that of the word in its chunk,
   counted on from the chunks before.
2. Words are grouped by stem. `number` becomes that of the stem's postings list, and `form` says which of its
   words this is.
3. One sort puts all occurrences in order of list and document.
4. Block by block, the occurrences that share a list and a document are merged into one posting and encoded.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.msgpack import encode

from cryo_daemon.index import postings_codec, tokens, vocabulary
from cryo_daemon.index.calls import CallCollector
from cryo_daemon.index.pairs import PairCollector, PairDirectory
from cryo_daemon.index.vocabulary_layout import Lines, arrange
from cryo_daemon.index.word_list import WordList, merged
from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Entry
from cryo_daemon.text import stems, tool_calls
from cryo_daemon.text.words import fold
from cryo_protocol.errors import Damaged

# Raise the number whenever terms or their coding change: indexes of another version are made again.
INDEX_VERSION = f"6, stems {stems.VERSION}, calls {tool_calls.VERSION}"

_FORM_SHIFT, _DOC_SHIFT, _NUMBER_SHIFT = 5, 8, 37
# Maps an occurrence's low byte to `1 << form << 8 | frequency`. Summing these merges a document's forms.
_SUMMANDS = np.array(
    [256 << (low >> _FORM_SHIFT) | low & postings_codec.MAX_FREQUENCY for low in range(256)], np.int64
)
_STEP = 1 << 18


class Contents(Struct, array_like=True):
    """The payload of the table frame."""

    version: str
    # The stamp of the segment that this indexes.
    stamp: bytes
    # The file offset of each block, then of each page, then of each block of pairs, then of the calls.
    offsets: bytes
    # The position of each block's first posting, then the number of postings.
    block_bounds: bytes
    pages: list[vocabulary.Outline]
    # The number of terms in each document.
    lengths: bytes
    # Damage that kept text out of the index.
    damage: list[str]
    # The documents that end in a reminder, which is not indexed, and the distinct words of all reminders.
    reminded: bytes
    reminder_words: str
    pairs: PairDirectory


def build(part: Part, stamp: bytes = b"", *, dense: bool = False) -> Iterator[bytes]:
    """The bytes of the index file, a frame at a time."""
    damage: list[str] = []
    reminders: dict[int, str] = {}
    calls = CallCollector()
    level, collector = 19 if dense else 1, PairCollector()
    vocabularies, chunks, lengths = _tokenise(_chunks(part, damage, reminders, calls), collector)
    words, word_of = merged(vocabularies)
    pairs, pair_blocks = collector.finish(words, word_of, lengths, level)
    lines, occurrences = _sort_by_list(words, word_of, chunks)
    del words, word_of
    forms, pages = np.bincount(lines.line_of), vocabulary.cut_into_pages(lines.text)
    list_starts = occurrences.searchsorted(np.arange(len(forms) + 1, dtype=np.int64) << _NUMBER_SHIFT)
    counts = np.diff(list_starts) - _repeats(occurrences, len(forms))
    kinds = postings_codec.kinds(counts, forms > 1)
    layout = np.argsort(kinds, kind="stable")
    firsts = columns.offsets(counts[layout])
    bounds = postings_codec.block_bounds(firsts)
    blocks = (
        _encode_block(occurrences, list_starts, layout[start:end], firsts[start:end] - firsts[start], dense)
        for start, end in itertools.pairwise(firsts.searchsorted(bounds).tolist())
    )

    offsets = [len(frames.version_frame())]
    yield frames.version_frame()
    for payload in itertools.chain(blocks, vocabulary.encode_pages(pages, counts, kinds, level), pair_blocks):
        offsets.append(offsets[-1] + frames.HEADER_SIZE + len(payload))
        yield frames.frame(Kind.DERIVED, payload)
    calls_frame = frames.frame(Kind.DERIVED, frames.compress(encode(calls.finish()), level))
    yield calls_frame
    contents = Contents(
        INDEX_VERSION,
        stamp,
        columns.pack_steps(offsets),
        columns.pack_steps(bounds),
        list(map(vocabulary.outline, pages)),
        columns.pack(lengths),
        damage,
        columns.pack(list(reminders)),
        " ".join(sorted({word for text in set(reminders.values()) for word in fold(text).split()})),
        pairs,
    )
    yield frames.frame(Kind.TABLE, frames.compress(encode(contents), level))
    yield frames.trailer(offsets[-1] + len(calls_frame))


def _sort_by_list(words: WordList, word_of: Array, chunks: list[Array]) -> tuple[Lines, Array]:
    """The vocabulary, and all occurrences in order of list and document. Empties `chunks`, to save memory."""
    counts = np.zeros(len(words), np.int64)
    for chunk in chunks:
        np.add.at(counts, word_of.take(chunk >> _NUMBER_SHIFT), 1)
    lines = arrange(words, counts)
    renumbered = (lines.line_of << _NUMBER_SHIFT | lines.form_of << _FORM_SHIFT).take(word_of)
    occurrences = np.empty(int(counts.sum()), np.int64)
    filled = 0
    while chunks:
        chunk = chunks.pop()
        rest = chunk & (1 << _NUMBER_SHIFT) - 1
        occurrences[filled : filled + len(chunk)] = renumbered.take(chunk >> _NUMBER_SHIFT) | rest
        filled += len(chunk)
    occurrences.sort()
    return lines, occurrences


def _repeats(occurrences: Array, lists: int) -> Array:
    """For each list, how many occurrences are a further form in the same document as the one before."""
    repeats = np.zeros(lists, np.int64)
    for start in range(0, len(occurrences), _STEP):
        some = occurrences[start : start + _STEP + 1] >> _DOC_SHIFT
        np.add.at(repeats, some[1:][some[1:] == some[:-1]] >> _NUMBER_SHIFT - _DOC_SHIFT, 1)
    return repeats


def _encode_block(occurrences: Array, list_starts: Array, lists: Array, firsts: Array, dense: bool) -> bytes:
    starts = list_starts[lists]
    selected = occurrences.take(columns.ranges(starts, list_starts[lists + 1] - starts))
    keys = selected >> _DOC_SHIFT
    lasts = np.append(keys[1:] != keys[:-1], True).nonzero()[0]
    sums = _SUMMANDS.take(selected & 255).cumsum().take(lasts)
    sums[1:] -= sums[:-1].copy()
    docs = keys.take(lasts) & (1 << _NUMBER_SHIFT - _DOC_SHIFT) - 1
    postings = postings_codec.Postings(docs, sums & 255, sums >> 8)
    return postings_codec.encode_block(postings, firsts, dense=dense)


def _tokenise(
    batches: Iterator[list[str]], collector: PairCollector
) -> tuple[list[WordList], list[Array], Array]:
    """Returns each batch's distinct words and their occurrences, and each document's length."""
    vocabularies, chunks, lengths, base, first_word = [], [], [np.arange(0)], 0, 0
    for texts in batches:
        if len(texts[0]) > tokens.SLICE_CHARACTERS:
            counts = tokens.count_long(texts[0])
            collector.unlisted.append(base)
        else:
            counts = tokens.count_terms(texts)
        lengths.append(np.bincount(counts.texts, counts.frequencies, len(texts)).astype(np.int64))
        collector.add(counts, first_word, base, lengths[-1])
        vocabularies.append(counts.vocabulary)
        chunks.append(
            counts.terms + first_word << _NUMBER_SHIFT
            | counts.texts + base << _DOC_SHIFT
            | np.minimum(counts.frequencies, postings_codec.MAX_FREQUENCY)
        )
        base += len(texts)
        first_word += len(counts.vocabulary)
    return vocabularies, chunks, np.concatenate(lengths)


def _split_reminder(entry: Entry) -> tuple[str, str]:
    """The text to index, and the reminder that Claude Code appends to most files that it reads."""
    text = "" if entry.echo else entry.text()
    has_reminder = entry.tool_outputs and text[-32:].rstrip().endswith("</system-reminder>")
    if has_reminder and (start := text.rfind("\n<system-reminder>\n")) > 0:
        return text[:start], text[start:]
    return text, ""


def _chunks(
    part: Part, damage: list[str], reminders: dict[int, str], calls: CallCollector
) -> Iterator[list[str]]:
    """Each document's text, in batches of up to `SLICE_CHARACTERS`. A longer text is a batch by itself.

    Fills in `damage`, `calls`, and `reminders` by document number.
    """
    texts: list[str] = []
    size = 0
    for row in range(len(part.table.keys)):
        try:
            delta = part.delta(row)
            messages = list(map(_split_reminder, delta.entries))
            calls.add(delta, part.table.starts.item(row))
        except Damaged as error:
            messages = [("", "")] * part.table.rows.entries.item(row)
            if str(error) not in damage:
                damage.append(str(error))
        for index, (text, reminder) in enumerate([(part.table.head_text(row), ""), *messages]):
            if reminder:
                reminders[part.table.starts.item(row) + index] = reminder
            size += len(text) + 1
            if size > tokens.SLICE_CHARACTERS and texts:
                yield texts
                texts, size = [], len(text) + 1
            texts.append(text)
    if texts:
        yield texts
