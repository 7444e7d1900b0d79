"""Reads the files that users bring. Recognises formats and yields sessions; stores nothing."""
