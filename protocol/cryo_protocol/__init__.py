"""What clients and the daemon agree on: the session model, the frames, and where a store's socket is.

Nothing is imported here. The shims load `address`, `link`, `lite`, `version` and a transport on every
command, and `launch` on some, so those import only what is built into Python: not even `typing`.
"""
