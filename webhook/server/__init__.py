"""The HTTP edge: the only layer that knows the wire format."""
