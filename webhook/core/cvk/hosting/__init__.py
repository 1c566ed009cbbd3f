"""What the app hosting of a device makes of a Pod spec."""
