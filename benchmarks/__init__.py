"""Measurements. Tests never assert speed or memory."""
