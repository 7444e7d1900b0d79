"""The versions that a hello carries."""

VERSION = "0.3.0"

# Raised only when a frame changes in a way that an older peer would misread.
PROTOCOL = 1
