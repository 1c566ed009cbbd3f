"""Running the real `cvk-guard` command."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "webhook"]


def cvk_guard(*arguments, stdin=b"", **keys):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, **keys
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result
