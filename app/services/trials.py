"""Reading a run's trials: the whole table, or a filtered and sorted page of it."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from operator import eq, ge, gt, le, lt, ne
from typing import Any, TypedDict

import orjson
from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.contract import Grid, Trial
from app.core.errors import CallshotError
from app.core.ledger import result_line
from app.core.metrics import Metrics, Params, read_value
from app.core.table import write_csv
from app.services import plans
from app.store.tables import Job, Result, Run

_CACHED_TRIALS = 250_000
_NUMBERS = (int, float)
_COMPARISONS = {"<=": le, ">=": ge, "!=": ne, "<": lt, ">": gt, "=": eq}
_CONDITION = re.compile(r"(.+?)(<=|>=|!=|<|>|=)\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


class TrialRow(TypedDict):
    position: int
    params: Params
    state: str  # waiting, running, finished, crashed or missing
    metrics: Metrics
    attempt: int | None
    wall_seconds: float | None
    cpu_seconds: float | None


def table(session: Session, run: Run) -> list[TrialRow]:
    """Every trial, in the grid's order. Callers must not change the rows: they may be shared."""
    if not run.total:
        return []
    if run.done == run.total:
        return _complete_table(session, run)
    return _rows(session, run, list(plans.grid_of(run)))


def page(
    session: Session,
    run: Run,
    *,
    factors: Mapping[str, Sequence[str]],
    conditions: Sequence[str] = (),
    sort: str | None = None,
    after: int = 0,
    limit: int | None = None,
) -> dict[str, Any]:
    """`after` counts the matching rows to skip; `next` is its value for the following page."""
    end = run.total if limit is None else after + limit
    if factors or conditions or sort or limit is None or run.done == run.total:
        rows = _selected(_matching(session, run, factors), run, conditions, sort)
        total, items = len(rows), rows[after:end]
    else:
        grid = plans.grid_of(run)
        total, items = (
            run.total,
            _rows(session, run, [grid[p] for p in range(run.total)[after:end]]),
        )
    return {"items": items, "next": end if end < total else None, "total": total}


def as_csv(run: Run, rows: Sequence[TrialRow]) -> str:
    grid = plans.grid_of(run)
    metrics = metric_names(grid, rows)
    cells = (
        [*map(row["params"].get, grid.factors), *map(row["metrics"].get, metrics)] for row in rows
    )
    return write_csv([*grid.factors, *metrics], cells)


def metric_names(grid: Grid, rows: Sequence[TrialRow]) -> list[str]:
    """The registered metrics in the contract's order, then the exploratory ones."""
    reported = set().union(*(row["metrics"] for row in rows))
    return [*grid.metrics, *sorted(reported.difference(grid.metrics))]


def result_lines(session: Session, run_id: int) -> list[str]:
    """The stored results, exactly as digests cover them."""
    query = select(Result.params, Result.metrics).where(Result.run_id == run_id)
    rows = session.connection().execute(query.order_by(Result.position))
    return [result_line(params, metrics) for params, metrics in rows]


def factor_filter(grid: Grid, factors: Mapping[str, Sequence[str]]) -> Callable[[Params], bool]:
    """Keeps the trials that have one of the given values for every given factor."""
    if unknown := factors.keys() - grid.factors:
        raise CallshotError(
            "invalid_request",
            f"{min(unknown)!r} is not a factor of this run. It has {', '.join(grid.factors)}.",
        )
    # A query string cannot say whether `3` is a number or a text, so it matches both.
    wanted = [(factor, {*texts, *map(read_value, texts)}) for factor, texts in factors.items()]

    def matches(params: Params) -> bool:
        # A generator for each trial would take longer than all the rest of a search.
        for factor, values in wanted:  # noqa: SIM110
            if params.get(factor) not in values:
                return False
        return True

    return matches


def _matching(session: Session, run: Run, factors: Mapping[str, Sequence[str]]) -> list[TrialRow]:
    if not factors:
        return table(session, run)
    grid = plans.grid_of(run)
    matches = factor_filter(grid, factors)
    if run.done == run.total:
        return [row for row in table(session, run) if matches(row["params"])]
    return _rows(session, run, [trial for trial in grid if matches(trial.params)])


def _selected(
    rows: list[TrialRow], run: Run, conditions: Sequence[str], sort: str | None
) -> list[TrialRow]:
    for condition in conditions:
        parts = _CONDITION.fullmatch(condition.strip())
        if parts is None:
            raise CallshotError(
                "invalid_request", f"Cannot read where={condition!r}. Write it as `accuracy>=0.9`."
            )
        compare, bound = _COMPARISONS[parts[2]], float(parts[3])
        values = _column(run, rows, parts[1].strip())
        rows = [r for r, v in zip(rows, values, strict=True) if _is_number(v) and compare(v, bound)]
    return _sorted(rows, run, sort) if sort else rows


def _sorted(rows: list[TrialRow], run: Run, sort: str) -> list[TrialRow]:
    """Numbers come first and text second, in either direction; trials without a value are last."""
    values = _column(run, rows, sort.removeprefix("-"))
    order = []
    for belongs in (_is_number, lambda value: isinstance(value, str)):
        group = [index for index, value in enumerate(values) if belongs(value)]
        order += sorted(group, key=values.__getitem__, reverse=sort.startswith("-"))
    order += [index for index, value in enumerate(values) if value is None]
    return [rows[index] for index in order]


def _column(run: Run, rows: list[TrialRow], name: str) -> list[Any]:
    grid = plans.grid_of(run)
    if name in grid.factors:
        return [row["params"].get(name) for row in rows]
    if rows and name not in grid.metrics and not any(name in row["metrics"] for row in rows):
        raise CallshotError("invalid_request", f"No factor or metric is named {name!r}.")
    return [row["metrics"].get(name) for row in rows]


def _is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS)


# A complete run never changes. Its creation time tells apart the runs of different databases.
@cached(
    LRUCache(_CACHED_TRIALS, getsizeof=len),
    key=lambda _, run: (run.id, run.created_at),
    lock=threading.Lock(),
)
def _complete_table(session: Session, run: Run) -> list[TrialRow]:
    return _rows(session, run, list(plans.grid_of(run)))


def _rows(session: Session, run: Run, trials: Sequence[Trial]) -> list[TrialRow]:
    """The trials must be in the grid's order."""
    if not trials:
        return []
    span = Result.position.between(trials[0].position, trials[-1].position)
    query = select(
        Result.position, Result.metrics, Result.crashed, Result.attempt_id,
        Result.wall_seconds, Result.cpu_seconds,
    ).where(Result.run_id == run.id, span)  # fmt: skip
    stored: dict[int, Any] = {row[0]: row for row in session.connection().execute(query).all()}
    unfinished = unfinished_states(session, run)
    idle = "waiting" if run.state == "open" else "missing"
    rows: list[TrialRow] = []
    for position, params, _required in trials:
        _, metrics, crashed, attempt, wall, cpu = stored.get(position, (None,) * 6)
        ended = "crashed" if crashed else "finished"
        rows.append(
            {
                "position": position,
                "params": params,
                "state": ended if metrics else unfinished.get(position, idle),
                "metrics": orjson.loads(metrics) if metrics else {},
                "attempt": attempt,
                "wall_seconds": wall,
                "cpu_seconds": cpu,
            }
        )
    return rows


def unfinished_states(session: Session, run: Run) -> dict[int, str]:
    """By position, for the trials whose job is running or has been given up."""
    jobs = session.scalars(
        select(Job).where(Job.run_id == run.id, Job.state.in_(("running", "failed")))
    )
    return {
        position: "running" if job.state == "running" else "missing"
        for job in jobs
        for position in job.positions
    }
