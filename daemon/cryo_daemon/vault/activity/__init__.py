"""What coding agents did: their commands, the files that they touched, and the tokens that they used."""
