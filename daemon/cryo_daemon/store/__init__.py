"""The log, segments and manifest: the truth. Knows nothing of search. See docs/storage-format.md."""
