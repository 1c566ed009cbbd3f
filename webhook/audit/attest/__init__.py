"""What the records show of a period: whether the guard was on, and what was let through."""
