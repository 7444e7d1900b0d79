"""Conversations as a folder of Markdown notes, such as Obsidian keeps."""
