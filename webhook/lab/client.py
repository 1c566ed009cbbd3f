"""A small blocking client for the lab's API server."""

import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPResponse, HTTPSConnection
from typing import Any

from webhook.lab.errors import LabError
from webhook.lab.processes import LOOPBACK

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
        with closing(HTTPSConnection(LOOPBACK, self.port, context=self.tls, timeout=60)) as link:
            link.request(method, path, None if body is None else json.dumps(body), headers)
            with link.getresponse() as response:
                if response.status >= 400:
                    text = response.read().decode()
                    message = json.loads(text)["message"] if text.startswith("{") else text
                    raise RefusedError(response.status, message)
                yield response
