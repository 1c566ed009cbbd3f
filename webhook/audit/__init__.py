"""Records of decisions: writing, storing, verifying, replaying and showing them."""
