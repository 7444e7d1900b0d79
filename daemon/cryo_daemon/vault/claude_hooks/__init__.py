"""What Claude Code's hooks ask: the context meter, hand-over notes, and a live transcript's import."""
