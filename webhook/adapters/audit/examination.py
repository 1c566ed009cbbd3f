"""One pass over a source's records, which verifies them and gathers what was in force."""

from dataclasses import dataclass

from webhook.adapters.audit.attest.history import History
from webhook.adapters.audit.keys import PublicKeys
from webhook.adapters.audit.lines import Entry
from webhook.adapters.audit.record import Store
from webhook.adapters.audit.store.archive import Archive
from webhook.adapters.audit.trust import Trust
from webhook.adapters.audit.verify import Verifier


@dataclass(frozen=True)
class Examined:
    archive: Archive
    history: History
    trust: Trust


class Examination:
    def __init__(
        self,
        keys: PublicKeys | None,
        anchors: dict[str, tuple[int, str]] | None = None,
        *,
        may_start_late: bool,
        store: Store | None = None,
    ) -> None:
        self._has_keys = keys is not None
        self._verifier = Verifier(keys, anchors, may_start_late=may_start_late, store=store)
        self._history = History()

    def add(self, entry: Entry) -> None:
        self._verifier.add(entry)
        self._history.add(entry[1])

    def trust(self, faults: list[str]) -> Trust:
        return Trust(self._verifier.finish(), self._has_keys, faults, self._verifier.absent)

    def finish(self, archive: Archive, damage: list[str]) -> Examined:
        for record in archive.context:
            self._history.add(record)
        self._history.sort()
        self._history.horizon = archive.horizon()
        return Examined(archive, self._history, self.trust([*archive.faults, *damage]))
