"""Watched folders: which files to read, and when."""
