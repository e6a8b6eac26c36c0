"""A run's curves of one name, overlaid."""

from collections.abc import Iterable
from itertools import groupby
from typing import Annotated, Literal, NamedTuple

from fastapi import Depends
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.api.common import QueryText
from app.core.metrics import label, spell
from app.dashboard import design
from app.dashboard.figures.canvas import Figure
from app.services import plans
from app.store.tables import Points, Run

MOST_TRIALS = 40


class View(NamedTuple):
    name: str
    scale: str


async def _view(curve: QueryText = "", scale: Literal["", "linear", "log"] = "") -> View:
    return View(curve, scale)


Viewed = Annotated[View, Depends(_view)]


class Overlay(NamedTuple):
    names: list[str]
    name: str
    figure: Figure
    is_log: bool
    shown: int
    logged: int


def read(session: Session, run: Run, view: View, positions: Iterable[int]) -> Overlay | None:
    """The curves of these trials, or of an even sample of them. None if they logged nothing."""
    wanted, connection = set(positions), session.connection()
    near = Points.position.between(min(wanted, default=0), max(wanted, default=0))
    mine = select(Points.position).where(Points.run_id == run.id, near).distinct()
    names = list(connection.scalars(mine.with_only_columns(Points.name).order_by(Points.name)))
    for name in sorted(names, key=lambda name: name != view.name):
        logged = sorted(wanted.intersection(connection.scalars(mine.where(Points.name == name))))
        if logged:
            break
    else:
        return None
    from app.dashboard.figures.lines import Curve, line_plot

    grid = plans.grid_of(run)
    roles = design.roles(plans.required_contract(run.version), grid)
    # Runs of five neighbours, which are most often one arm's seeds.
    starts = range(0, len(logged), max(5, -(-len(logged) * 5 // MOST_TRIALS)))
    sample = [position for start in starts for position in logged[start : start + 5]]
    rows = connection.execute(
        select(Points.position, Points.attempt_id, Points.steps, Points.values)
        .where(Points.run_id == run.id, Points.name == name, Points.position.in_(sample))
        .order_by(Points.position, Points.id)
    )
    arms = {grid[position].params.get(roles.arm or "") for position in sample}
    curves = []
    for (position, attempt), stretches in groupby(rows, lambda row: row[:2]):
        params = grid[position].params
        if len(sample) == 1:
            group = f"attempt {attempt}" if attempt else ""
        elif len(arms) > 1:
            group = spell(params.get(roles.arm or ""))
        else:
            group = label({f: params[f] for f in roles.repeats if f in params}) * (len(sample) <= 8)
        steps, values = map(b"".join, zip(*(row[2:] for row in stretches), strict=True))
        curves.append(Curve(group, label(params), steps, values))
    figure, is_log = line_plot(f"{name} by step", curves, view.scale)
    return Overlay(names, name, figure, is_log, len(sample), len(logged))
