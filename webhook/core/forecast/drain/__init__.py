"""What CVK does not ask before a drain: whether it would really finish."""
