"""Postings. All derived from the store: they can be deleted and rebuilt."""
