"""A report for people. It is built once, and rendered as text, Markdown or one HTML page."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import click

from webhook.core.model.obstacles import Outcome
from webhook.core.model.text import printable


@dataclass(frozen=True)
class Entry:
    text: str
    # A short name for what it says, such as a reason.
    label: str = ""
    fix: str | None = None
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    heading: str
    entries: Sequence[Entry] = ()
    # The first row has the columns' names.
    table: Sequence[Sequence[str]] = ()
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Tile:
    name: str
    # One of `LOOKS`.
    look: str
    # What it leads to.
    card: Section | None = None


# Each has a sign and words, so that colour is not all that tells them apart.
LOOKS = {
    "done": ("✔", "upgraded"),
    "under-way": ("▶", "under way"),
    "completes": ("○", "would complete"),
    "waits": ("…", "only waits"),
    "may-stall": ("~", "may stall"),
    "unknown": ("?", "unknown"),
    "stalls": ("!", "stalls"),
    "blocked": ("✕", "blocked"),
    "pause": ("‖", "pause"),
}


@dataclass(frozen=True)
class Report:
    title: str
    headline: str
    is_good: bool
    summary: list[Entry]
    sections: list[Section]
    # A long table. A terminal has it first and the headline last, where that stays on the screen.
    listing: Section | None = None
    # A picture of the listing, under headings. Only HTML can draw it.
    tiles: dict[str, list[Tile]] = field(default_factory=dict)
    # It comes last, if it has entries.
    caveats: Section = Section("")

    @property
    def last_sections(self) -> list[Section]:
        return [self.caveats] if self.caveats.entries else []

    def echo(self, output: str) -> None:
        text = self.render(output)
        # A file is UTF-8, whatever the terminal's encoding.
        click.echo(text if output == "text" else text.encode(), nl=False)

    def render(self, output: str) -> str:
        if output == "text":
            return "".join(f"{line}\n" for line in self._lines()).lstrip("\n")
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader(__name__),
            autoescape=output == "html",
            finalize=lambda value: printable(value) if type(value) is str else value,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["md"] = lambda text: re.sub(r"[\\`*_\[\]<>|#~&@!]", r"\\\g<0>", text)
        name = "report.html" if output == "html" else "report.md"
        return environment.get_template(name).render(report=self, looks=LOOKS)

    def _lines(self) -> Iterator[str]:
        summary = [line for each in self.summary for line in _entry_lines(each, "")]
        yield from (
            table(self.listing.table) if self.listing else (printable(self.headline), *summary)
        )
        for section in self.sections + self.last_sections:
            yield ""
            yield click.style(printable(section.heading), bold=True)
            yield from table([list(map(printable, row)) for row in section.table])
            for each in section.entries:
                yield from _entry_lines(each, "  ")
        if self.listing:
            yield from ("", *summary, printable(self.headline))


def _entry_lines(entry: Entry, indent: str) -> Iterator[str]:
    label = f"[{entry.label}] " if entry.label else ""
    yield printable(f"{indent}{label}{entry.text}")
    yield from (printable(f"      {each}") for each in entry.details)
    if entry.fix:
        yield printable(f"      Fix: {entry.fix}")


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
