"""From a hit to its context: overviews, drilling, similar messages and resuming."""
