"""Numbers as a paper prints them."""

from decimal import Decimal
from typing import Any

from app.core.metrics import spell
from app.evidence.result.markdown import text

_MAX_TEXT = 80


def value(content: Any) -> str:
    """A metric, or a value that a rule worked out, as Markdown."""
    match content:
        case {"mean": int() | float() as mean, "low": int() | float(), "high": int() | float()}:
            low, high = content["low"], content["high"]
            form = precision(mean, low, high)
            return f"{mean:{form}} [{low:{form}}, {high:{form}}]"
        case dict():
            return ", ".join(f"{text(name)} {value(part)}" for name, part in content.items())
        case list():
            return f"[{', '.join(map(value, content))}]"
        case None:
            return "undefined"
        case bool() | str():
            return text(spell(content)[:_MAX_TEXT])
        case int():
            return f"{content:,}"
    return f"{content:{precision(content)}}"


def precision(*numbers: float) -> str:
    """Three or four digits of the largest, and up to two more before the least rounds to 0."""
    magnitudes = [Decimal(number).adjusted() for number in numbers if number] or [0]
    largest = max(magnitudes)
    if not -5 < largest < 9:
        return ".2e"
    decimals = max(0, (2 if largest < 0 else 3) - largest)
    return f",.{min(decimals + 2, max(decimals, -min(magnitudes)))}f"
