"""Running a scenario that holds TLS connections to the lab."""

import asyncio
import gc
import warnings


def play(scenario):
    """A cancelled connection says goodbye to its peer, which can take longer than the loop lives."""
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        asyncio.run(scenario)
        gc.collect()
