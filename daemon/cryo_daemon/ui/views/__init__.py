"""Each view reads a `Visit`, calls the vault, and names a template. `app.py` gives them addresses."""
