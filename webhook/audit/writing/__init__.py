"""From a decision to its record, and out to the log and the collector."""
