"""Getting conversations in: single adds, streams, imports, and the ledger of source files."""
