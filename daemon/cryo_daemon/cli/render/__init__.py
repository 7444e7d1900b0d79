"""How results are printed, on a terminal and in a pipe."""
