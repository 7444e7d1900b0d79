"""The rules of agent memory: layers, trust, ranking and Dream. `vault/memories` applies them to a store."""
