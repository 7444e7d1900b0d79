"""The daemon's event loop: transports, connections, starting and stopping, and background services."""
