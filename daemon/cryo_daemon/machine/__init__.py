"""The user's machine: launchers, services, AI clients' files, shells, and what is wrong with any of them."""
