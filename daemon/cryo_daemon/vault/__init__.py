"""The operations that front ends may call, and the single write path."""
