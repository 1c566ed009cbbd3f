"""What cvk-guard is measured against."""
