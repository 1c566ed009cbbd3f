"""One module per rule, listed in `registry`."""
