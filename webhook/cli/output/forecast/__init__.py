"""A forecast as text, JSON, Markdown and HTML."""
