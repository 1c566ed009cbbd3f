"""Asking the devices themselves. Nothing here writes to one."""
