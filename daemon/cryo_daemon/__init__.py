"""The Cryo Vault daemon. docs/architecture.md is the map."""
