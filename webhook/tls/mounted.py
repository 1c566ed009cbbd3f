"""Certificate files that someone else renews: cert-manager, or you."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from webhook.core.model.errors import InputError
from webhook.tls.folder import read_file

log = logging.getLogger(__name__)

# Polling sees every way of replacing a file, the kubelet's symlink swap included.
POLL_SECONDS = 1.0


class MountedFiles:
    """Hands the files' contents to `load` at the start, and again whenever they change."""

    def __init__(
        self, paths: list[Path], load: Callable[..., None], on_failure: Callable[[], None]
    ) -> None:
        self._paths = paths
        self._load = load
        self._on_failure = on_failure
        self._reload()

    async def run(self) -> None:
        reported = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self._reload()
                reported = None
            except InputError as error:
                if str(error) != reported:
                    log.error("Keeping the last good certificate. %s", error)
                    self._on_failure()
                reported = str(error)

    def _reload(self) -> None:
        contents = [read_file(path) for path in self._paths]
        try:
            self._load(*contents)
        except InputError as error:
            raise InputError(f"{self._paths[0].parent}: {error}") from None
