"""The cluster's state and its indexes."""
