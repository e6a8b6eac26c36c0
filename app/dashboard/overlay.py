"""A run's curves of one name, overlaid."""

from collections.abc import Iterable, Iterator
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

_MOST_TRIALS = 40
_MOST_NAMED = 8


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

    # Runs of five neighbours, which are most often one arm's seeds.
    starts = range(0, len(logged), max(5, -(-len(logged) * 5 // _MOST_TRIALS)))
    sample = [position for start in starts for position in logged[start : start + 5]]
    rows = connection.execute(
        select(Points.position, Points.attempt_id, Points.steps, Points.values)
        .where(Points.run_id == run.id, Points.name == name, Points.position.in_(sample))
        .order_by(Points.position, Points.id)
        .execution_options(yield_per=64)
    )
    legend = _legend(run, sample)

    def curves() -> Iterator[Curve]:
        for (position, attempt), stretches in groupby(rows, lambda row: row[:2]):
            group = f"attempt {attempt}" if attempt and len(sample) == 1 else legend[position]
            steps, values = map(b"".join, zip(*(row[2:] for row in stretches), strict=True))
            yield Curve(group, label(plans.grid_of(run)[position].params), steps, values)

    figure, is_log = line_plot(f"{name} by step", curves(), len(sample), view.scale)
    return Overlay(names, name, figure, is_log, len(sample), len(logged))


def _legend(run: Run, positions: list[int]) -> dict[int, str]:
    """Curves are told apart by arm. A few of one arm are told apart by what else differs."""
    grid = plans.grid_of(run)
    params = {position: grid[position].params for position in positions}
    varied = [f for f in grid.factors if len({each.get(f) for each in params.values()}) > 1]
    arm = design.roles(plans.required_contract(run.version), grid).arm
    if arm in varied:
        return {position: spell(each.get(arm)) for position, each in params.items()}
    named = varied if len(positions) <= _MOST_NAMED else []
    return {at: label({f: each[f] for f in named if f in each}) for at, each in params.items()}
