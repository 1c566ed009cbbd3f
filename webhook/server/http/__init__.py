"""Listeners, routes and the wire format."""
