"""Kubernetes semantics, with no I/O."""
