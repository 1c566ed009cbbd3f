"""Fixing manifests in their own text."""
