"""Parsing a command line, and what is made from the same declarations: help and completion."""
