"""The output side of `check --fix` and `--diff`."""

import difflib

import click

from webhook.adapters.manifests.checker import ManifestChecker
from webhook.adapters.manifests.fix.fixer import Fixer
from webhook.adapters.manifests.source import STDIN, rewrite
from webhook.core.snapshot.state import Snapshot
from webhook.core.util.text import printable


def fix_texts(
    texts: dict[str, str], checker: ManifestChecker, cluster: Snapshot | None, *, as_diff: bool
) -> dict[str, str]:
    fixer = Fixer(texts, checker, cluster)
    fixer.run()
    for name, text in fixer.texts.items():
        if as_diff:
            click.echo(_diff(name, texts[name], text).encode(errors="surrogateescape"), nl=False)
        elif name == STDIN:
            click.echo(text.encode(), nl=False)
        elif text != texts[name]:
            rewrite(name, text)
    if as_diff and fixer.changes:
        click.echo("Nothing is written. With --fix, this would be done:", err=True)
    for change in sorted(fixer.changes, key=lambda each: (each.file, each.subject)):
        reported = change.text if change.is_made else f"left alone, because {change.text}"
        click.echo(
            f"{printable(change.file)}: {change.subject}: [{change.rule}] {reported}", err=True
        )
    return fixer.texts


def _diff(name: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(_lines(before), _lines(after), name, name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    lines = [f"{line}\n" for line in whole]
    return [*lines, rest] if rest else lines
