"""A dot for every trial, a row for every arm."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from app.core.metrics import label
from app.dashboard.figures import axis
from app.dashboard.figures.axis import Axis
from app.dashboard.figures.canvas import Figure, Place, column, line, text, toned
from app.dashboard.sheet import Row, Sheet

_ROW_HEIGHT = 38
_SWARM_HEIGHT = 24
_BINS = 60


def dot_plots(sheet: Sheet) -> list[Figure]:
    """One figure for each of the sheet's panels, all on the same scale."""
    numbers = [number for row in sheet.rows for number in row.numbers]
    spreads = [row.summary for row in sheet.rows if row.summary]
    numbers += [mean + sign * (sd or 0) for mean, sd in spreads for sign in (-1, 1)]
    if not numbers:
        return []
    scale = Axis.around(numbers)
    return [_figure(sheet, label(panel), rows, scale) for panel, rows in sheet.panels]


def _figure(sheet: Sheet, panel: str, rows: Sequence[Row], scale: Axis) -> Figure:
    placed = [(_ROW_HEIGHT * (index + 0.5), row) for index, row in enumerate(rows)]
    bottom = _ROW_HEIGHT * len(rows)

    def plot(place: Place) -> str:
        marks = (mark for y, row in placed for mark in _marks(row, y, scale, place))
        return scale.across(place, 0, bottom) + "".join(marks)

    left = column([(y, row.name, "ink") for y, row in placed], "end")
    means = [(y, sheet.spread(row), "muted") for y, row in placed]
    right = [column(means, "end", "numbers")] if sheet.has_means else []
    title = f"{sheet.metric}{f' ({panel})' if panel else ''}: {sheet.key}"
    return Figure(title, bottom + axis.HEIGHT, plot, left, right)


def _marks(row: Row, y: float, scale: Axis, place: Place) -> Iterator[str]:
    if row.summary:
        mean, sd = row.summary
        start, middle, end = (place(scale.share(mean + n * (sd or 0))) for n in (-1, 0, 1))
        yield toned("first", f'<g opacity=".16">{line(start, y, end, y, 14)}</g>')
    radius = 3.6 if len(row.numbers) <= 30 else 2.4 if len(row.numbers) <= 300 else 1.5
    dots = "".join(
        f'<circle cx="{place(share)}" cy="{y + offset}" r="{radius}"/>'
        for share, offset in _swarm([scale.share(number) for number in row.numbers], radius)
    )
    yield toned("first", f'<g class="dots" fill-opacity=".72">{dots}</g>')
    if row.summary:
        yield toned("ink", line(middle, y - 15, middle, y + 15, 1.5))
    # A stack of equal values soon hides its size.
    for number, times in Counter(row.numbers).most_common(2):
        if times >= max(8, len(row.numbers) / 6):
            share = scale.share(number)
            side, anchor = (-0.025, "end") if share > 0.5 else (0.025, "start")
            yield text(place(share + side), y - 11, f"×{times:,}", "muted", anchor)


def _swarm(shares: list[float], radius: float) -> list[tuple[float, float]]:
    """Neighbours spread out upwards and downwards. Dots that would coincide are drawn once."""
    bins: defaultdict[int, list[float]] = defaultdict(list)
    for share in shares:
        bins[int(share * _BINS)].append(share)
    fullest = max(map(len, bins.values()), default=1)
    gap = min(2 * radius, _SWARM_HEIGHT / max(fullest - 1, 1))
    dots = {
        (round(share * 250), round(offset / radius * 2)): (share, round(offset, 1))
        for members in bins.values()
        for rank, share in enumerate(members)
        for offset in [gap * (rank - (len(members) - 1) / 2)]
    }
    return list(dots.values())
