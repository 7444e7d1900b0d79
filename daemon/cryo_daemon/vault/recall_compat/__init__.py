"""What the vault does only to stand in for resonant-archive, whose hits and filters are single messages.

Its front ends are `cli/commands/recall/` and `mcp/tools/archive_aliases.py`.
"""
