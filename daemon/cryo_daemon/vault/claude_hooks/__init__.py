"""What Claude Code's hooks ask of the archive. `events.py` is the way in."""
