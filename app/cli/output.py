"""How commands speak: answers on standard output, remarks on standard error."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="The study's slug.")]
RunOption = Annotated[
    int | None, typer.Option("--run", help="A run's id, if not the study's latest run.")
]

# Titles, reasons and logs are other people's text, and must not steer the reader's terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def say(text: str, end: str = "\n") -> None:
    print(_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text), end=end, flush=True)


def remark(text: str) -> None:
    print(_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def answer(as_json: bool, value: object, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)


def columns(rows: Sequence[Sequence[object]]) -> str:
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
