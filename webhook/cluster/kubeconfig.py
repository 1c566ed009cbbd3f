"""The cluster and the user that kubectl would take from its files. The client merges otherwise."""

import os
from dataclasses import dataclass
from typing import Any

import yaml

from webhook.core.model.errors import InputError
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import quoted

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class KubeconfigError(InputError):
    """The message names a key, and quotes no credential."""


@dataclass(frozen=True)
class Context:
    """With every path made absolute, and no empty key."""

    cluster: Json
    user: Json
    namespace: str = "default"


def current_context(files: list[str], name: str | None = None) -> Context:
    """The first file that has a key, or an entry of a name, wins."""
    documents = {file: _read(file) for file in files}
    current = (each.get("current-context") for each in documents.values())
    name = name or next(filter(None, current), None)
    if name is None:
        raise KubeconfigError("current-context is not set. Name one with --context")
    context = _entry(documents, "context", name)
    cluster = _entry(documents, "cluster", context.get("cluster"))
    user = _entry(documents, "user", context["user"]) if "user" in context else {}
    return Context(cluster, user, str(context.get("namespace", "default")))


def _read(file: str) -> Json:
    try:
        with open(file, "rb") as stream:
            document = yaml.safe_load(stream) or {}
    except OSError as error:
        raise KubeconfigError(f"{file} cannot be read: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError):
        # A YAML error quotes the file, which holds credentials.
        document = None
    if not isinstance(document, dict):
        raise KubeconfigError("it is not a kubeconfig")
    return document


def _entry(documents: dict[str, Json], noun: str, name: object) -> Json:
    for file, document in documents.items():
        entries = document.get(f"{noun}s")
        for each in entries if isinstance(entries, list) else ():
            if value_at(each, ("name",)) == name:
                return _resolved(each.get(noun) or {}, os.path.dirname(os.path.abspath(file)))
    raise KubeconfigError(f"{noun}s has no entry {quoted(str(name or ''))}")


def _resolved(entry: Any, folder: str) -> Json:
    if not isinstance(entry, dict):
        raise KubeconfigError("it is not a kubeconfig")
    kept = {key: value for key, value in entry.items() if value}
    for key in kept.keys() & _PATH_KEYS:
        kept[key] = os.path.join(folder, str(kept[key]))
    # A bare name is looked up on PATH.
    if os.sep in (command := str(value_at(kept, ("exec", "command")))):
        kept["exec"] = {**kept["exec"], "command": os.path.join(folder, command)}
    return kept
