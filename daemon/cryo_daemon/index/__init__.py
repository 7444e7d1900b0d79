"""The inverted index and the vector file. Both are derived from the store, and can be deleted and rebuilt.

`builder` writes one index for each part, using `tokens`, `vocabulary_layout` and `postings_codec`.
`part_index` reads it, and `index` joins those of a snapshot. A search asks them for `terms`.
"""
