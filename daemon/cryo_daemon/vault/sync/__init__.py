"""Encrypted sync through a folder or an object store. `run.py` has the method, and `docs/sync.md` the format."""
