"""Small pieces of the sentences in reports and findings."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def some(names: Sequence[str], shown: int = 3, between: str = "; ") -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return between.join(names[:shown]) + more


def moment(at: str) -> str:
    """A ledger's time, to the second."""
    return f"{at[:10]} {at[11:19]} UTC"
