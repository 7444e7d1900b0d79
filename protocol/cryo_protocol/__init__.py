"""What clients and the daemon agree on: the session model, the frames, and where a store's socket is.

Nothing is imported here, because the shims load `address`, `lite` and `version` on every command.
"""
