"""Mending manifests in their own text."""
