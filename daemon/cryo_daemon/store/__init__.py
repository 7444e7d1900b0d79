"""The log, segments and manifest, from which all else is derived. See docs/internals/storage-format.md."""
