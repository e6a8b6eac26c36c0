"""Curves: values logged against steps. Each request is stored as one packed row."""

import hashlib
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.errors import CallshotError
from app.core.metrics import Params, Value, clean_value, label
from app.core.wire import Curve, NewPoints
from app.services import plans, trials, uploads
from app.services.access import Caller, lock_run
from app.services.backend import Backend
from app.store.database import insert_new
from app.store.tables import Attempt, Points, Run

POINTS_PER_PAGE = 1_000_000
_MAX_LISTED_POSITIONS = 500


class StoredCurve(NamedTuple):
    position: int
    params: Params
    name: str
    attempt: int | None
    steps: bytes  # little-endian int64
    values: bytes  # little-endian float64


def add(
    backend: Backend, caller: Caller, run_id: int, lease: str | None, points: NewPoints
) -> None:
    uploads.require_role_for(caller, lease)
    with backend.database.write() as session:
        run = lock_run(session, run_id)
        attempt = uploads.authorise(session, caller, run, lease)
        position = plans.grid_of(run).locate(points.params)
        if position is None or (attempt and position not in attempt.job.positions):
            owner = "this job" if attempt else "this run"
            named = label(points.params)
            raise CallshotError("invalid_results", f"{named[:200]!r} is not a trial of {owner}.")
        store(session, run, attempt, [(position, points)])


def store(
    session: Session, run: Run, attempt: Attempt | None, curves: Sequence[tuple[int, Curve]]
) -> None:
    attempt_id = attempt.id if attempt else None
    rows = []
    for position, curve in curves:
        steps = struct.pack(f"<{len(curve.steps)}q", *curve.steps)
        values = struct.pack(f"<{len(curve.values)}d", *curve.values)
        rows.append(
            {
                "run_id": run.id,
                "name": curve.name,
                "position": position,
                "attempt_id": attempt_id,
                "digest": hashlib.sha256(f"{attempt_id}:".encode() + steps + values).digest()[:16],
                "steps": steps,
                "values": values,
            }
        )
    if rows:
        insert_new(session, Points, rows)


def names(session: Session, run: Run) -> list[str]:
    query = select(Points.name).where(Points.run_id == run.id).distinct()
    return list(session.scalars(query.order_by(Points.name)))


def read(
    session: Session,
    run: Run,
    name: str | None,
    factors: Mapping[str, Sequence[str]],
    start: int = 0,
) -> Iterator[StoredCurve]:
    """One curve per trial, name and attempt, from the trial at position `start` on."""
    grid = plans.grid_of(run)
    matches = trials.factor_filter(grid, factors)
    mine = [Points.run_id == run.id, *([Points.name == name] if name else [])]
    logged = session.scalars(
        select(Points.position).where(*mine, Points.position >= start).distinct()
    )
    positions = sorted(position for position in logged if matches(grid[position].params))
    for first in range(0, len(positions), _MAX_LISTED_POSITIONS):
        rows = session.connection().execute(
            select(Points.position, Points.name, Points.attempt_id, Points.steps, Points.values)
            .where(*mine, Points.position.in_(positions[first : first + _MAX_LISTED_POSITIONS]))
            .order_by(Points.position, Points.name, Points.id)
            .execution_options(yield_per=256)
        )
        with rows:
            for (position, curve, attempt), stretches in groupby(rows, lambda row: row[:3]):
                steps, values = map(b"".join, zip(*(row[3:] for row in stretches), strict=True))
                yield StoredCurve(position, grid[position].params, curve, attempt, steps, values)


def page(
    session: Session, run: Run, name: str | None, factors: Mapping[str, Sequence[str]], after: int
) -> dict[str, Any]:
    """Pages end between trials. `next` is the `after` of the following page."""
    items: list[dict[str, Any]] = []
    points, last = 0, None
    for curve in read(session, run, name, factors, after):
        if points >= POINTS_PER_PAGE and curve.position != last:
            return {"items": items, "next": curve.position}
        count = len(curve.steps) // 8
        points, last = points + count, curve.position
        items.append(
            {
                "params": curve.params,
                "name": curve.name,
                "attempt": curve.attempt,
                "steps": struct.unpack(f"<{count}q", curve.steps),
                "values": _json_safe(struct.unpack(f"<{count}d", curve.values)),
            }
        )
    return {"items": items, "next": None}


def _json_safe(values: tuple[float, ...]) -> Sequence[Value]:
    if math.isfinite(sum(values)):
        return values
    return [clean_value("point", value) for value in values]
