"""The output side of `check --fix` and `--diff`."""

import difflib

import click

from webhook.adapters.manifests.checker import Court
from webhook.adapters.manifests.fix.fixer import Mender
from webhook.adapters.manifests.source import STDIN, rewrite
from webhook.core.snapshot.state import Snapshot
from webhook.core.util.text import printable


def mend(
    texts: dict[str, str], court: Court, cluster: Snapshot | None, *, as_diff: bool
) -> dict[str, str]:
    mender = Mender(texts, court, cluster)
    mender.mend()
    for name, text in mender.texts.items():
        if as_diff:
            click.echo(_diff(name, texts[name], text).encode(errors="surrogateescape"), nl=False)
        elif name == STDIN:
            click.echo(text.encode(), nl=False)
        elif text != texts[name]:
            rewrite(name, text)
    if as_diff and mender.changes:
        click.echo("Nothing is written. With --fix, this would be done:", err=True)
    for change in sorted(mender.changes, key=lambda each: (each.file, each.subject)):
        told = change.text if change.is_made else f"left alone, because {change.text}"
        click.echo(f"{printable(change.file)}: {change.subject}: [{change.rule}] {told}", err=True)
    return mender.texts


def _diff(name: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(_lines(before), _lines(after), name, name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)
