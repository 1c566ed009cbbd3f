"""One module for each type of admission request."""
