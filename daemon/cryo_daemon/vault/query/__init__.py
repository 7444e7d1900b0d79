"""Reading conversations: search, lists, excerpts and export."""
