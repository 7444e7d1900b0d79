"""Installing on the user's machine: launchers, services, AI clients' files, shells, and `cryo doctor`."""
