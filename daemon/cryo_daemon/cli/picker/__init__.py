"""`cryo pick`, which runs in the caller's process and reaches the archive through the Python client.

`state.py` has what is shown and what the keys do to it. `screen.py` draws that, and binds the keys.
"""
