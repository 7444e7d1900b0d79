"""The trio side: transports, connections, the life cycle and background jobs."""
