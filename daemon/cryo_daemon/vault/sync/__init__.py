"""Encrypted sync through a folder or an object store. `run.py` has the method."""
