"""The output side of `check --fix` and `--diff`."""

import click

from webhook.core.model.text import printable
from webhook.manifests.fix.diff import Documents, unified_diff
from webhook.manifests.fix.fixer import Fixer
from webhook.manifests.source import STDIN, rewrite


def fix_texts(fixer: Fixer, *, as_diff: bool) -> dict[str, str]:
    texts = dict(fixer.texts)
    fixer.run()
    for name, text in fixer.texts.items():
        if as_diff:
            if text != texts[name]:
                diff = unified_diff(name, Documents(texts[name]).texts, fixer.documents[name])
                click.echo(diff.encode(errors="surrogateescape"), nl=False)
        elif name == STDIN:
            click.echo(text.encode(), nl=False)
        elif text != texts[name]:
            rewrite(name, text)
    if as_diff and fixer.changes:
        click.echo(
            "No file is changed. --fix would make these changes, and then give the result below.",
            err=True,
        )
    for change in sorted(fixer.changes, key=lambda each: (each.file, each.subject)):
        reported = change.text if change.is_made else f"left alone, because {change.text}"
        click.echo(
            f"{printable(change.file)}: {change.subject}: [{change.rule}] {reported}", err=True
        )
    return fixer.texts
