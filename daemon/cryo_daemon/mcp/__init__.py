"""The MCP front end. `toolbox.py` says how to add a tool. Only `sdk.py` and what it loads import the SDK."""
