"""Stars, tags, titles and notes."""
