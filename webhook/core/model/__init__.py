"""Plain records that every other layer shares."""
