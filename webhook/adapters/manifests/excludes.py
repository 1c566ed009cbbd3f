"""The paths that `--exclude` leaves out."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_excluded(patterns: Iterable[str], path: str) -> bool:
    """A pattern may match any run of the path's parts, so a folder's name covers all below it."""
    for given in patterns:
        pattern = os.path.normpath(given).removeprefix("**/")
        whole = os.path.abspath(path) if os.path.isabs(pattern) else os.path.normpath(path)
        if fnmatchcase(f"/{whole}/", f"*/{pattern}/*"):
            return True
    return False
