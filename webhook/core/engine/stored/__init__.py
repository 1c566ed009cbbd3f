"""Judging the objects that already exist."""
