"""Looking after what is stored: packing, deleting, redacting, verifying, backing up and merging."""
