"""The pages of `audit ui`, over the records as they are at each load."""

import time
from dataclasses import replace

from webhook.audit.page.rendering import Pages
from webhook.audit.reading.sources import InDatabase, Source
from webhook.cli.audit_source import keys_for

# A database that takes longer to verify is verified less often, and its pages say when.
_QUICK_SECONDS = 3


class CurrentPages:
    def __init__(self, source: Source, public_key: str | None, partial: bool) -> None:
        self._source = source
        self._public_key = public_key
        self._partial = partial
        self._pages: Pages | None = None
        self._version: object = None
        self._verify_after = 0.0

    def __call__(self) -> Pages:
        """Raises InputError."""
        source, started = self._source, time.monotonic()
        version, pages, self._pages = source.version, self._pages, None
        if pages and started < self._verify_after:
            pages = Pages(replace(pages.examined, archive=source.archive()), source.notices)
        elif not pages or version != self._version:
            examined = source.examined(keys_for(source, self._public_key), partial=self._partial)
            pages, took = Pages(examined, source.notices), time.monotonic() - started
            if isinstance(source, InDatabase) and took > _QUICK_SECONDS:
                self._verify_after = time.monotonic() + 10 * took
        self._pages, self._version = pages, version
        return pages
