"""Tables with a row for each cell of a rule or of the grid."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from app.core.metrics import Params, spell
from app.evidence.record import Json
from app.evidence.result.markdown import table, text

MAX_ROWS = 200


def by_name(entries: Iterable[Json]) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for entry in entries:
        groups.setdefault(entry["name"], []).append(entry)
    return groups


def reported(verdict: Json, kind: str) -> dict[str, list[Json]]:
    """Flags or estimates, each as a list of cells that carry their own notes."""
    notes = {(n["name"], str(n["cell"])): n for n in verdict["notes"] if n["kind"] == kind}
    groups = {}
    for name, content in verdict[f"{kind}s"].items():
        has_cells = isinstance(content, list) and any(
            "cell" in c for c in content if type(c) is dict
        )
        cells = content if has_cells else [{"cell": {}, "value": content}]
        groups[name] = [notes.get((name, str(cell["cell"])), {}) | cell for cell in cells]
    return groups


def cell_table(cells: Sequence[Params], columns: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """`columns` maps each heading to its Markdown, cell by cell."""
    factors = list(dict.fromkeys(factor for cell in cells for factor in cell))
    rows = (
        [text(spell(cell.get(factor, ""))) for factor in factors]
        + [column[row] for column in columns.values()]
        for row, cell in enumerate(cells[:MAX_ROWS])
    )
    yield table([*map(text, factors), *columns], rows)
    if len(cells) > MAX_ROWS:
        yield f"The other {len(cells) - MAX_ROWS:,} rows are in the study's bundle."
