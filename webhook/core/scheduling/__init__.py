"""Where a Pod can land."""
