"""The Cryo Vault daemon. docs/internals/architecture.md is the map."""
