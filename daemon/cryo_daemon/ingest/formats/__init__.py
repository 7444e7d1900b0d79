"""The built-in importers, one a file. `registry` lists them."""
