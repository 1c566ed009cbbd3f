"""The audit page, and the reports in HTML."""
