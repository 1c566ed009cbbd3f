"""The policy document, and what it means for one request."""
