"""Reading manifests and policy files."""
