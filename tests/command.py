"""Running the real `cvk-guard` command."""

import subprocess
import sys
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "webhook"]


def cvk_guard(*arguments, stdin=b"", **keys):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, **keys
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result


@contextmanager
def audit_ui(*arguments):
    """The page's address."""
    command = [*COMMAND, "audit", "ui", "--port=0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as page:
        try:
            yield page.stdout.readline().split()[1].rstrip("/")
        finally:
            page.kill()
