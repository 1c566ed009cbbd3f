"""Bounds on input that the webhook and the file readers share."""

MAX_DEPTH = 200
# An update carries two objects of up to 3 MiB each, and an envelope.
MAX_REVIEW_BYTES = 8 * 1024 * 1024
