"""Talking to the API server, and keeping up with what it holds."""
