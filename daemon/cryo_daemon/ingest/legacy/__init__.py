"""Reads the stores of Cryo Vault 0.2, without ever changing or locking them."""
