"""Which files a kustomization names as patches. Such a file is only a part of an object."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from webhook.core.model.errors import FileError
from webhook.core.model.paths import value_at
from webhook.manifests.documents import parse_documents
from webhook.manifests.source import STDIN, read_text

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PATCH_KEYS = ("patches", "patchesStrategicMerge", "patchesJson6902")


def patches_among(files: Iterable[str]) -> dict[str, str]:
    """Each with the folder to build. A commit hook gives no kustomization, so this looks above."""
    absolute = {each: Path(os.path.abspath(each)) for each in files if each != STDIN}
    parents = {each.parent for each in absolute.values()}
    folders = {folder for each in parents for folder in (each, *each.parents)}
    patches: dict[str, Path] = {}
    resources: set[str] = set()
    for folder in sorted(folders):
        for content in _kustomizations(folder):
            patches |= dict.fromkeys(_named(folder, content, _PATCH_KEYS), folder)
            resources.update(_named(folder, content, ("resources",)))
    if not patches:
        return {}
    return {
        file: os.path.relpath(patches[real])
        for file in absolute
        if (real := os.path.realpath(file)) in patches and real not in resources
    }


def _kustomizations(folder: Path) -> Iterator[Any]:
    for name in _NAMES:
        path = str(folder / name)
        # With a broken one, its patches are judged as objects, which hides nothing.
        with suppress(FileError):
            if os.path.isfile(path):
                yield from (each.value for each in parse_documents(read_text(path), path))


def _named(folder: Path, content: Any, keys: tuple[str, ...]) -> Iterator[str]:
    for key in keys:
        entries = value_at(content, (key,))
        for entry in entries if isinstance(entries, list) else ():
            name = entry if isinstance(entry, str) else value_at(entry, ("path",))
            if isinstance(name, str) and name.isprintable():
                yield os.path.realpath(folder / name)
