"""Audit records in a fixed set of ConfigMaps, so that they outlive the Pods."""
