"""The rules of agent memory: layers, trust, ranking and Dream. They never touch a store."""
