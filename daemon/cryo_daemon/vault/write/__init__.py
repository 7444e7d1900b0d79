"""Adding sessions, and importing files."""
