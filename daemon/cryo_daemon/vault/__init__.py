"""Every operation, in layers. Each folder offers its own to front ends in `api.py`."""
