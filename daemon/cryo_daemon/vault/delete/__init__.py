"""Deleting, purging and the private mark."""
