"""Numbers, times and sizes as pages show them."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from app.core.metrics import Value, spell
from app.store.tables import now

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_EXAMPLES = re.compile(r"(\(\d+ of \d+ true); (?:(?!\d+ of \d+ true).)*?; \.\.\.\)")


def number(value: Any) -> str:
    """A JSON value to four significant digits. Rules show theirs in full, in `because`."""
    match value:
        case {"mean": mean, "low": low, "high": high}:
            shown = aligned([mean, low, high])
            return f"{shown(mean)} [{shown(low)}, {shown(high)}]"
        case dict():
            return ", ".join(f"{name} {number(part)}" for name, part in value.items())
        case list():
            return f"[{', '.join(map(number, value))}]"
        case None:
            return "undefined"
        case bool() | str():
            return spell(value)
    is_long = isinstance(value, int) or 1000 <= abs(value) < 1e15
    return _with_minus(f"{value:,.0f}" if is_long else repr(float(f"{value:.4g}")))


def aligned(values: Iterable[Value]) -> Callable[[Value], str]:
    """A format that gives all these numbers the same decimals, so that they compare by eye."""
    largest = max((abs(v) for v in values if isinstance(v, int | float)), default=0) or 1
    decimals = max(0, 3 - int(math.log10(largest)) if largest >= 1 else 2 - _exponent(largest))
    smallest = 0.5 * 10.0**-decimals if 1e-4 <= largest < 1e15 else math.inf

    def show(value: Value) -> str:
        if not isinstance(value, float):
            return number(value)
        if abs(value) < smallest and (value or smallest == math.inf):
            return _with_minus(f"{value:.3g}")
        return _with_minus(f"{value + 0.0:,.{decimals}f}")

    return show


def count(amount: int, noun: str = "", plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 or not noun else plural or noun + 's'}".rstrip()


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    if seconds < 59.5:
        return f"{seconds:.2g} s" if 0.001 <= seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours < 48 else f"{hours // 24} d {hours % 24} h"


def since(start: datetime, end: datetime | None = None) -> str:
    return duration(max(0, ((end or now()) - start).total_seconds()))


def moment(at: datetime | str, seconds: bool = False) -> Markup:
    """Always in UTC, like the ledger, so that a pasted page means the same everywhere."""
    at = datetime.fromisoformat(at) if isinstance(at, str) else at
    text = f"{at.day} {at:%b %Y, %H:%M}{f':{at:%S}' if seconds else ''} UTC"
    return Markup('<time datetime="{}">{}</time>').format(at.isoformat(), text)


def prose(text: str) -> Markup:
    """A message whose `commands` are set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def brief(because: str) -> str:
    """Drops the examples from a long tally, as in `all(60 of 60 true; seed=0: 1 > 0; ...)`."""
    return _EXAMPLES.sub(r"\1)", because)


def terminal(text: str) -> str:
    """A log as a terminal would leave it: without colour codes or overwritten progress bars."""
    lines = _TERMINAL_CODES.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))


def _with_minus(text: str) -> str:
    return f"−{text[1:]}" if text.startswith("-") else text


FILTERS: dict[str, Callable[..., Any]] = {
    "amount": count,
    **{each.__name__: each for each in (number, duration, since, moment, prose, brief, terminal)},
}
