"""A crash as it may be logged."""

import traceback


def without_text(error: Exception) -> str:
    """Its type and its frames only, since its text may quote the object."""
    return f"{type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}"
