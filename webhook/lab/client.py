"""A small blocking client for the lab's API server."""

import json
import select
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPResponse, HTTPSConnection
from typing import Any

from webhook.lab.processes import LOOPBACK, LabError

Json = dict[str, Any]


class RefusedError(LabError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Client:
    port: int
    tls: ssl.SSLContext
    token: str
    # Open connections that nothing uses now. A TLS handshake costs more than most calls do.
    idle: list[HTTPSConnection]

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def find(self, path: str) -> Any:
        """Like `get`, but None for what does not exist."""
        try:
            return self.get(path)
        except RefusedError as error:
            if error.status != 404:
                raise
        return None

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """A PATCH is a JSON Patch when the body is a list, and otherwise a merge patch."""
        with self.open(method, path, body) as response:
            return json.load(response)

    def watch(self, path: str) -> Iterator[Json]:
        with self.open("GET", path) as response:
            for line in response:
                # An object that is nested too deep for Python must not hide the others.
                with suppress(RecursionError):
                    yield json.loads(line)

    @contextmanager
    def open(self, method: str, path: str, body: Any = None) -> Iterator[HTTPResponse]:
        patch_type = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": f"application/{patch_type if method == 'PATCH' else 'json'}",
        }
        link, response = self._connection(), None
        try:
            link.request(method, path, None if body is None else json.dumps(body), headers)
            response = link.getresponse()
            if response.status >= 400:
                text = response.read().decode()
                message = json.loads(text)["message"] if text.startswith("{") else text
                raise RefusedError(response.status, message)
            yield response
        finally:
            if response and response.isclosed() and link.sock and "watch=" not in path:
                self.idle.append(link)
            else:
                link.close()

    def _connection(self) -> HTTPSConnection:
        with suppress(IndexError):
            # One that has something to read was closed by the server.
            while select.select([(link := self.idle.pop()).sock], (), (), 0)[0]:
                link.close()
            return link
        return HTTPSConnection(LOOPBACK, self.port, context=self.tls, timeout=60)
