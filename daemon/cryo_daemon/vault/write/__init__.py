"""Getting conversations in: single adds, streams, imports, and the file cache of source files."""
