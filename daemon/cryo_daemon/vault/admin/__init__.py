"""Looking after a whole store: backup, merge, redact, verify, repair and maintenance."""
