"""From a hit to its context: overviews, the messages behind a memory, and resuming."""
