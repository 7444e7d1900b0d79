"""What every operation needs: the `Vault`, a request's `Reader` and `Task`, settings and workers."""
