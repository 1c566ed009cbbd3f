"""Audit records in SQLite or PostgreSQL."""
