"""MCP and the page over HTTP. Only the two services are loaded until a port is in use."""
