"""A read-only page over the records, for one person on loopback."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from urllib.parse import parse_qsl, unquote

import msgspec

from webhook.audit.chain import as_ascii
from webhook.audit.page.form import Form, read_form
from webhook.audit.page.rendering import CONTENT_POLICY, Pages, error_page
from webhook.audit.page.writes import writes
from webhook.audit.reading.coverage import unknown_names
from webhook.audit.reading.formats import csv_lines
from webhook.core.model.errors import InputError
from webhook.core.model.text import quoted

LOOPBACK = "127.0.0.1"
_VIEWS = {
    "/": Pages.decisions,
    "/exceptions": Pages.exceptions,
    "/overrides": Pages.overrides,
    "/changes": Pages.changes,
}
_DOWNLOADS = {
    "/decisions.csv": "text/csv",
    "/decisions.json": "application/json",
    "/report.html": "text/html",
}
_DECISION = "/decision/"


@dataclass(frozen=True)
class _Reply:
    status: int
    parts: Iterable[str]
    content_type: str = "text/html"
    file_name: str = ""


def serve(current: Callable[[], Pages], port: int, on_ready: Callable[[str], None]) -> None:
    # A scratch database has one connection.
    one_at_a_time = Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            with one_at_a_time, suppress(ConnectionError):
                reply = _answer(current, self.headers.get("Host", ""), self.path)
                self.send_response(reply.status)
                headers = {
                    "Content-Type": f"{reply.content_type}; charset=utf-8",
                    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
                    "X-Content-Type-Options": "nosniff",
                    "Cache-Control": "no-store",
                }
                if reply.file_name:
                    headers["Content-Disposition"] = f'attachment; filename="{reply.file_name}"'
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.writelines(each.encode() for each in reply.parts)

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((LOOPBACK, port), Handler)
    except OSError as error:
        raise InputError(f"Cannot listen on {LOOPBACK}:{port}: {error.strerror}.") from None
    with server:
        on_ready(f"http://{LOOPBACK}:{server.server_port}/")
        server.serve_forever()


def _answer(current: Callable[[], Pages], host: str, target: str) -> _Reply:
    # A site that points its own name at loopback must not be able to read the records.
    if host.partition(":")[0] not in (LOOPBACK, "localhost"):
        return _Reply(403, [error_page(f"Open this page as {LOOPBACK} or localhost.")])
    path, _, query = target.partition("?")
    if path not in (*_VIEWS, *_DOWNLOADS) and not path.startswith(_DECISION):
        return _Reply(404, [error_page("There is no such page.")])
    try:
        pages, form = current(), read_form(query)
        pasted = dict(parse_qsl(query)).get("id", "").strip()
        if path.startswith(_DECISION):
            return _decision(pages, form, unquote(path.removeprefix(_DECISION)))
        if pasted:
            # A refusal ends with "Decision <id>", and an Event with a full stop too.
            return _decision(pages, form, pasted.split()[-1].rstrip("."))
        form.errors += unknown_names(pages.examined.archive, form.wanted)
        if form.errors:
            return _Reply(400, [pages.form_again(form)])
        if path in _VIEWS:
            return _Reply(200, [_VIEWS[path](pages, form)])
        return _Reply(200, _download(pages, form, path), _DOWNLOADS[path], f"cvk-guard-{path[1:]}")
    except InputError as error:
        return _Reply(503, [error_page(str(error))])


def _decision(pages: Pages, form: Form, decision_id: str) -> _Reply:
    if found := pages.examined.archive.with_id(decision_id):
        return _Reply(200, [pages.decision(form, found)])
    form.errors.append(
        f"There is no decision {quoted(decision_id)}. Give at least its first six characters. "
        "A clean allow has no record, and the cluster's store keeps no dry run."
    )
    return _Reply(404, [pages.form_again(form)])


def _download(pages: Pages, form: Form, path: str) -> Iterator[str]:
    """The records of the rows that the list shows."""
    records = (e for write in writes(pages.examined.archive, form.wanted) for e in write.records)
    if path.endswith(".html"):
        yield from pages.report(form.wanted)
    elif path.endswith(".csv"):
        yield from csv_lines(records)
    else:
        yield '{"decisions": ['
        for index, record in enumerate(records):
            yield (",\n" if index else "\n") + as_ascii(msgspec.json.encode(record)).decode()
        yield "\n]}\n"
