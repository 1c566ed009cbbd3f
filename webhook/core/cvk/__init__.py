"""CVK's drain contract and the drain-safe label."""
