"""The Python client of Cryo Vault, and the shims."""
