"""Text, paths and durations."""
