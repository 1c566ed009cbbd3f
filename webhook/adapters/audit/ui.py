"""A read-only page over the records, for one person on loopback."""

from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from urllib.parse import parse_qsl, unquote, urlsplit

from webhook.adapters.audit.filters import Filter, parse_since, parse_until
from webhook.adapters.audit.pages import CONTENT_POLICY, Pages
from webhook.core.model.errors import InputError

LOOPBACK = "127.0.0.1"
_TEXT_FIELDS = ("user", "namespace", "kind", "rule", "outcome")
_FIELDS = (*_TEXT_FIELDS, "since", "until", "dry_runs")


def serve(pages: Pages, port: int, on_ready: Callable[[str], None]) -> None:
    # A scratch database has one connection.
    one_at_a_time = Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            with one_at_a_time:
                status, body = _answer(pages, self.headers.get("Host", ""), self.path)
            self.send_response(status)
            self.send_header(
                "Content-Type", f"text/{'html' if status == 200 else 'plain'}; charset=utf-8"
            )
            self.send_header("Content-Security-Policy", f"{CONTENT_POLICY}; frame-ancestors 'none'")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((LOOPBACK, port), Handler)
    except OSError as error:
        raise InputError(f"Cannot listen on {LOOPBACK}:{port}: {error.strerror}.") from None
    with server:
        on_ready(f"http://{LOOPBACK}:{server.server_port}/")
        server.serve_forever()


def _answer(pages: Pages, host: str, target: str) -> tuple[int, str]:
    # A site that points its own name at loopback must not be able to read the records.
    if host.partition(":")[0] not in (LOOPBACK, "localhost"):
        return 403, f"Open this page as {LOOPBACK} or localhost."
    try:
        url = urlsplit(target)
        if url.path.startswith("/decision/"):
            found = pages.archive.with_id(unquote(url.path.removeprefix("/decision/")))
            return (200, pages.decision(found)) if found else (404, "There is no such decision.")
        if url.path != "/":
            return 404, "There is no such page."
        query = dict(parse_qsl(url.query))
        form = {name: query.get(name, "").strip() for name in _FIELDS}
        page = query.get("page", "1")
        if not (page.isdecimal() and 0 < int(page[:10]) < 10**9):
            return 400, "The page must be a number from 1."
        return 200, pages.overview(_filter_of(form), form, int(page))
    except ValueError as error:
        return 400, str(error)
    except InputError as error:
        return 503, str(error)


def _filter_of(form: dict[str, str]) -> Filter:
    return Filter(
        since=parse_since(form["since"]) if form["since"] else None,
        until=parse_until(form["until"]) if form["until"] else None,
        dry_runs=bool(form["dry_runs"]),
        would_refuse=False,
        **{name: form[name] for name in _TEXT_FIELDS},
    )
