"""Watched folders: which there are, and which of their files to read when."""
