"""MCP over HTTP. Only `service.py` is loaded until `config.toml` names a port."""
