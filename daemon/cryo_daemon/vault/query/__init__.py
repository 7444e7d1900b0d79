"""Getting conversations out: searching, listing, exporting, and finding one's way from a hit."""
