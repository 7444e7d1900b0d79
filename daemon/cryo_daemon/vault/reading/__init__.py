"""Reading a conversation a window at a time, with its branches, steps and relatives."""
