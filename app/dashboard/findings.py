"""Each rule of a contract, with what the verdict found in each of its cells."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import orjson
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.contract import Claim, Contract, Expression, Rule
from app.core.metrics import Value, label, spell
from app.dashboard import design, tones
from app.dashboard.figures.canvas import Figure
from app.dashboard.figures.forest import Estimate, forest_plot, is_interval
from app.dashboard.formats import aligned, number
from app.store.tables import Run, Verdict

Kind = Literal["claim", "check", "flag", "estimate"]
Entry = dict[str, Any]

_MOST_COLUMNS = 8


class Pivot(NamedTuple):
    corner: str
    columns: list[str]
    rows: dict[str, dict[str, str]]


@dataclass
class Finding:
    """Until there is a verdict it has no entries, and stands for the promise alone."""

    kind: Kind
    rule: Rule
    contract: Contract
    entries: list[Entry] = field(default_factory=list)
    sources: list["Finding"] = field(default_factory=list)
    """The earlier claims whose outcomes a claim reads."""

    @property
    def has_cells(self) -> bool:
        return bool(self.entries and self.entries[0]["cell"])

    @property
    def outcomes(self) -> list[str]:
        return [*self.rule.outcomes, self.rule.otherwise] if isinstance(self.rule, Claim) else []

    @property
    def tally(self) -> list[tuple[str, int]]:
        return Counter(entry["outcome"] for entry in self.entries).most_common()

    @property
    def raised(self) -> int:
        """In how many cells a flag is true."""
        return sum(entry["value"] is True for entry in self.entries)

    @cached_property
    def definitions(self) -> dict[str, Expression]:
        return design.definitions(self.contract, self.rule)

    def forests(self, entries: list[Entry]) -> list[Figure]:
        """One for each interval that the rule works out."""
        if self.kind == "estimate":
            rows = [Estimate(entry["cell"], _interval(entry["value"])) for entry in entries]
            ends = [row.interval[end] for row in rows if row.interval for end in ("low", "high")]
            zero = [0.0] if ends and min(ends) < 0 < max(ends) else []
            return [forest_plot(self.rule.name, "mean", rows, zero)] if ends else []
        values = (pair for entry in entries for pair in entry.get("values", {}).items())
        return [
            forest_plot(
                f"{self.rule.name}: {name} in each cell",
                name,
                [self._estimate(entry, name) for entry in entries],
                design.thresholds(self.rule, name),
            )
            for name in dict.fromkeys(name for name, value in values if is_interval(value))
            if self.kind == "claim"
        ]

    def pivot(self, entries: list[Entry]) -> Pivot:
        """A flag's or estimate's values, with the last factor across if it is short enough."""
        *down, across = factors = list(entries[0]["cell"])
        columns = list(dict.fromkeys(spell(entry["cell"].get(across)) for entry in entries))
        is_wide = bool(down) and len(columns) <= _MOST_COLUMNS
        down = down if is_wide else factors
        shown = aligned(entry["value"] for entry in entries)
        rows: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for entry in entries:
            cell: dict[str, Value] = entry["cell"]
            column = spell(cell.get(across)) if is_wide else "value"
            rows[" · ".join(spell(cell.get(factor)) for factor in down)][column] = (
                shown(entry["value"]) if self.kind == "estimate" else number(entry["value"])
            )
        corner = " · ".join(down) + f" \\ {across}" * is_wide
        return Pivot(corner, columns if is_wide else ["value"], rows)

    def _estimate(self, entry: Entry, name: str) -> Estimate:
        tone = tones.tone(entry["outcome"], self.outcomes)
        return Estimate(entry["cell"], _interval(entry["values"].get(name)), entry["outcome"], tone)


def stored_verdict(session: Session, run: Run | None) -> Entry | None:
    verdict = session.get(Verdict, run.id) if run else None
    return orjson.loads(verdict.body) if verdict else None


def is_void(session: Session, run: Run) -> bool:
    return session.scalar(select(Verdict.status).where(Verdict.run_id == run.id)) == "void"


def read(contract: Contract, verdict: Entry | None) -> dict[Kind, dict[str, Finding]]:
    groups: dict[Kind, list[Any]] = {
        "claim": contract.claims,
        "check": contract.checks,
        "flag": contract.flags,
        "estimate": contract.estimates,
    }
    found = {
        kind: {rule.name: Finding(kind, rule, contract) for rule in rules}
        for kind, rules in groups.items()
    }
    if verdict is None:
        return found
    claims = list(found["claim"].values())
    for place, claim in enumerate(claims):
        names = design.names_read(contract, claim.rule)
        if "outcomes" in names:
            claim.sources = [each for each in claims[:place] if each.rule.name in names]
    notes = {(n["kind"], n["name"], label(n["cell"])): n for n in verdict["notes"]}
    for kind, findings in found.items():
        if kind in ("claim", "check"):
            for entry in verdict[f"{kind}s"]:
                findings[entry["name"]].entries.append(entry)
            continue
        for name, value in verdict[f"{kind}s"].items():
            findings[name].entries = [
                {**notes.get((kind, name, label(each["cell"])), {}), **each}
                for each in _grouped(_cells(value))
            ]
    return found


def _cells(value: Any) -> list[Entry]:
    first = value[0] if isinstance(value, list) and value else None
    return value if isinstance(first, dict) and "cell" in first else [{"cell": {}, "value": value}]


def _grouped(entries: list[Entry]) -> list[Entry]:
    """Cells come block by block. Those that differ only in their last factor belong together."""
    groups: defaultdict[tuple[Value, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[tuple(entry["cell"].values())[:-1]].append(entry)
    return [entry for group in groups.values() for entry in group]


def _interval(value: Any) -> Entry | None:
    return value if is_interval(value) else None
