"""Tables and JSON, as every command prints them."""

import json
from collections.abc import Iterator, Sequence

import click
import msgspec


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def echo_json(result: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(result), indent=2))
