"""A crash as it may be logged."""

import traceback


def frames_of(error: Exception) -> str:
    """Without the error's text, which may quote the object."""
    return "".join(traceback.format_tb(error.__traceback__)).rstrip()
