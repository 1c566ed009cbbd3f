"""Everything that does I/O on behalf of the core."""
