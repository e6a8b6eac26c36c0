"""One metric of a run as a table: a row for each arm, a column for each repeat."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, product
from typing import NamedTuple

import orjson
from markupsafe import Markup, escape
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.contract import Block
from app.core.contract.grid import Level
from app.core.metrics import Metrics, Params, Value, spell
from app.dashboard import design
from app.dashboard.choices import Choices
from app.dashboard.design import Roles
from app.dashboard.formats import aligned
from app.dashboard.tones import tone
from app.services import plans, trials
from app.store.tables import Result, Run

ROWS_PER_PAGE = 100
COLUMNS_PER_PAGE = 12

Key = tuple[Level | None, ...]
"""Levels of some factors, with None where a block lacks the factor."""


class Results(NamedTuple):
    metrics: list[Metrics]
    state: Callable[[int], str]


class Summary(NamedTuple):
    mean: float
    sd: float | None


class Row(NamedTuple):
    panel: Params
    name: str
    positions: dict[Key, int]
    numbers: list[float]
    summary: Summary | None


@dataclass
class Sheet:
    results: Results
    roles: Roles
    registered: list[str]
    exploratory: list[str]
    metric: str | None
    is_complete: bool
    is_population_sd: bool
    rows: list[Row]
    row_count: int
    columns: list[Key]
    column_count: int

    @cached_property
    def show(self) -> Callable[[Value], str]:
        return aligned(max(row.numbers, key=abs) for row in self.rows if row.numbers)

    @cached_property
    def panels(self) -> list[tuple[Params, list[Row]]]:
        return [(panel, list(rows)) for panel, rows in groupby(self.rows, lambda row: row.panel)]

    @property
    def has_means(self) -> bool:
        return self.is_complete and self.column_count > 1

    def spread(self, row: Row) -> str:
        if row.summary is None:
            return "undefined"
        return " ± ".join(self.show(part) for part in row.summary if part is not None)

    def cells(self, row: Row, run_id: int) -> Markup:
        """Made here and not in the template, since a page can have over a thousand."""
        return Markup("".join(self._cell(row.positions.get(key), run_id) for key in self.columns))

    def _cell(self, position: int | None, run_id: int) -> str:
        if position is None:
            return "<td></td>"
        link = f'<a href="/runs/{run_id}/trials/{position}">'
        if (state := self.results.state(position)) != "finished":
            return f'<td class="{tone(state)}">{link}{state}</a></td>'
        value = self.results.metrics[position].get(self.metric or "", "–")
        return f"<td>{link}{escape(self.show(value)[:40])}</a></td>"


def read(session: Session, run: Run, choices: Choices) -> Sheet:
    contract, grid = plans.required_contract(run.version), plans.grid_of(run)
    results = _results(session, run)
    roles = design.roles(contract, grid, choices.columns)
    blocks = list(choices.blocks(grid))
    registered = list(dict.fromkeys(name for _, block, _ in blocks for name in block.metrics))
    reported = set().union(*(results.metrics[at] for at in choices.positions(grid)))
    exploratory = sorted(reported.difference(grid.metrics))
    metrics = registered + exploratory
    metric = choices.metric if choices.metric in metrics else None
    metric = metric or design.leading_metric(contract, metrics)
    if metric in registered:
        blocks = [each for each in blocks if metric in each[1].metrics]
    panels = _panels(roles, blocks)
    # No partial numbers: means wait for the last trial of the whole run.
    is_complete = run.state in ("complete", "deciding")
    is_population = design.uses_population_sd(contract)
    rows = []
    for key, arm in islice(_row_keys(panels), choices.after, choices.after + ROWS_PER_PAGE):
        own = _positions(panels[key], arm)
        values = [results.metrics[at].get(metric or "") for at in own.values()]
        numbers = [float(value) for value in values if isinstance(value, int | float)]
        # As in the rules, one undefined value leaves the mean undefined: nothing is dropped.
        has_mean = is_complete and len(numbers) == len(values)
        panel = {f: level for f, level in zip(roles.panels, key, strict=True) if level is not None}
        name = "all" if arm[0] is None else spell(arm[0])
        summary = _summary(numbers, is_population) if has_mean else None
        rows.append(Row(panel, name, own, numbers, summary))
    columns = list(dict.fromkeys(column for row in rows for column in row.positions))
    return Sheet(
        results=results,
        roles=roles,
        registered=registered,
        exploratory=exploratory,
        metric=metric,
        is_complete=is_complete,
        is_population_sd=is_population,
        rows=rows,
        row_count=sum(1 for _ in _row_keys(panels)),
        columns=columns[choices.column : choices.column + COLUMNS_PER_PAGE],
        column_count=len(columns),
    )


def _results(session: Session, run: Run) -> Results:
    """A complete run's table is cached. A live one is read often, so only what is shown is read."""
    if run.done == run.total:
        table = trials.table(session, run)
        return Results([row["metrics"] for row in table], lambda at: table[at]["state"])
    metrics: list[Metrics] = [{}] * run.total
    states = trials.unfinished_states(session, run)
    query = select(Result.position, Result.metrics, Result.crashed).where(Result.run_id == run.id)
    for position, stored, crashed in session.connection().execute(query).all():
        metrics[position] = orjson.loads(stored)
        states[position] = "crashed" if crashed else "finished"
    idle = "waiting" if run.state == "open" else "missing"
    return Results(metrics, lambda at: states.get(at, idle))


_Offsets = dict[Key, int]


class _Part(NamedTuple):
    """What one block gives to one panel. Offsets count from `start`."""

    start: int
    arms: _Offsets
    columns: _Offsets


def _panels(
    roles: Roles, blocks: Sequence[tuple[int, Block, dict[str, list[Level]]]]
) -> dict[Key, list[_Part]]:
    panels: dict[Key, list[_Part]] = {}
    for start, block, levels in blocks:
        arms = _offsets(block, levels, [roles.arm or ""])
        columns = _offsets(block, levels, roles.repeats)
        for key, offset in _offsets(block, levels, roles.panels).items():
            panels.setdefault(key, []).append(_Part(start + offset, arms, columns))
    return panels


def _row_keys(panels: dict[Key, list[_Part]]) -> Iterator[tuple[Key, Key]]:
    for panel, parts in panels.items():
        for arm in dict.fromkeys(arm for part in parts for arm in part.arms):
            yield panel, arm


def _positions(parts: list[_Part], arm: Key) -> dict[Key, int]:
    return {
        column: part.start + part.arms[arm] + offset
        for part in parts
        if arm in part.arms
        for column, offset in part.columns.items()
    }


def _offsets(block: Block, levels: dict[str, list[Level]], factors: Sequence[str]) -> _Offsets:
    """Every combination of these factors' levels, with what it adds to a trial's position."""
    absent: list[Level | None] = [None]
    keys = product(*(levels.get(factor, absent) for factor in factors))
    steps = ([block.offsets[f][level] for level in levels[f]] for f in factors if f in levels)
    return dict(zip(keys, map(sum, product(*steps)), strict=True))


def _summary(numbers: list[float], is_population: bool) -> Summary:
    n = len(numbers)
    if min(numbers) == max(numbers):  # spares a constant row the rounding of a sum
        return Summary(numbers[0], 0.0 if n > 1 else None)
    mean = math.fsum(number / n for number in numbers)
    spread = math.hypot(*(number - mean for number in numbers))
    return Summary(mean, spread / math.sqrt(n if is_population else n - 1))
