"""Mean ± SD of each registered metric, over the factors that only repeat an experiment."""

import ast
import statistics
from collections.abc import Iterator, Sequence

from app.core.contract import Contract, Trial
from app.core.contract.grid import Level
from app.core.metrics import Metrics, Value, label
from app.core.rules.freeze import survey
from app.evidence.result.cells import MAX_ROWS, cell_table
from app.evidence.result.markdown import text
from app.evidence.result.numbers import precision, value
from app.evidence.wording import counted

_MAX_COLUMNS = 5
_MAX_LISTED = 10
_MAX_TRIALS_SHOWN = 50
_MANY_LEVELS = 12

Cell = dict[str, list[Value]]


def measurements(contract: Contract, results: Sequence[Metrics]) -> Iterator[str]:
    repeats = _repeats(contract)
    decisive = survey(contract, {}).decisive_metrics
    alike: dict[frozenset[str], list[Trial]] = {}
    for trial in contract.registered:
        alike.setdefault(frozenset(trial.params), []).append(trial)
    for trials in alike.values():
        yield from _summary(trials, results, repeats, decisive)


def _repeats(contract: Contract) -> set[str]:
    """Seeds, and factors that no rule tells apart and that look like a mere numbering."""
    grid = contract.registered
    split = {factor for rule in contract.rules for factor in rule.each}
    named = {factor for rule in contract.rules for factor in rule.where}
    for expression in contract.expressions():
        for call in ast.walk(expression.tree):
            # The `by` of a bootstrap names what is resampled, which is a repeat.
            if isinstance(call, ast.Call) and ast.unparse(call.func) != "bootstrap":
                named |= {str(keyword.arg) for keyword in call.keywords}
                named |= {str(n.value) for n in ast.walk(call) if isinstance(n, ast.Constant)}
    return {
        factor
        for factor in set(grid.factors) - split
        if "seed" in factor.lower() or (factor not in named and _is_numbering(grid.levels(factor)))
    }


def _is_numbering(levels: Sequence[Value]) -> bool:
    numbers = [level for level in levels if type(level) is int]
    is_run = len(numbers) == len(levels) > 2 and max(numbers) - min(numbers) < len(numbers)
    return is_run or len(levels) > _MANY_LEVELS


def _summary(
    trials: list[Trial], results: Sequence[Metrics], repeats: set[str], decisive: set[str]
) -> Iterator[str]:
    factors = trials[0].params
    fixed = {f: v for f, v in factors.items() if all(trial.params[f] == v for trial in trials)}
    over = [factor for factor in factors if factor in repeats and factor not in fixed]
    kept = [factor for factor in factors if factor not in repeats and factor not in fixed]
    groups: dict[tuple[Level, ...], Cell] = {}
    for trial in trials:
        cell = groups.setdefault(tuple(trial.params[factor] for factor in kept), {})
        for name in trial.metrics:
            cell.setdefault(name, []).append(results[trial.position].get(name))
    keys = [dict(zip(kept, key, strict=True)) for key in groups]
    cells = list(groups.values())
    names = list(dict.fromkeys(name for cell in cells for name in cell))
    constant = {n: values.pop() for n in names if len(values := _distinct(cells, n)) == 1}
    names = sorted((n for n in names if n not in constant), key=lambda n: n not in decisive)
    sizes = [max(map(len, cell.values()), default=0) for cell in cells]

    caption = [f"**{text(label(fixed))}.**"] if fixed else []
    if over and names:
        each = f" (n = {sizes[0]:,})" if len(set(sizes)) == 1 else ""
        caption.append(f"Mean ± population SD over {text(' and '.join(over))}{each}.")
    for name, same in constant.items():
        caption.append(f"{text(name)} is {value(same)} in every trial.")
    yield " ".join(caption)

    shown = cells[:MAX_ROWS]
    columns = [(text(name), _column(shown, name)) for name in names]
    varying = [name for name in names if any(len(set(cell.get(name, []))) > 1 for cell in cells)]
    if varying and max(sizes) <= _MAX_LISTED:
        lead = varying.pop(0)
        listed = [", ".join(map(value, cell.get(lead, []))) for cell in shown]
        columns.insert(names.index(lead) + 1, (text(f"{lead} by {' and '.join(over)}"), listed))
    if len(set(sizes)) > 1:
        columns.insert(0, ("Trials", [f"{size:,}" for size in sizes]))
    for part in _parts(columns):
        yield from cell_table(keys, part)
    if varying and len(results) <= _MAX_TRIALS_SHOWN:
        yield "Trial by trial:"
        rows = [results[trial.position] for trial in trials]
        columns = [(text(n), [value(row[n]) if n in row else "" for row in rows]) for n in varying]
        params = [{factor: trial.params[factor] for factor in kept + over} for trial in trials]
        for part in _parts(columns):
            yield from cell_table(params, part)


def _parts(columns: list[tuple[str, list[str]]]) -> Iterator[dict[str, list[str]]]:
    """Splits a table that is too wide for a page into parts of about equal width."""
    count = max(1, -(-len(columns) // (_MAX_COLUMNS + 1)))
    width = max(1, -(-len(columns) // count))
    return (dict(columns[start : start + width]) for start in range(0, len(columns), width))


def _distinct(cells: list[Cell], name: str) -> set[Value]:
    """A metric that some cell lacks is never the same in every trial."""
    return {item for cell in cells for item in cell.get(name, ["", None])}


def _column(cells: list[Cell], name: str) -> list[str]:
    is_steady = all(len(set(cell.get(name, []))) <= 1 for cell in cells)
    return [_spread(cell[name], is_steady) if name in cell else "" for cell in cells]


def _spread(values: list[Value], is_steady: bool) -> str:
    numbers = [float(item) for item in values if isinstance(item, int | float)]
    if len(set(values)) == 1 and (is_steady or not numbers):
        return value(values[0])
    if not numbers:
        return counted(len(set(values)), "different value")
    mean, sd = statistics.mean(numbers), statistics.pstdev(numbers)
    form = precision(mean, sd)
    # Leaving out a diverged trial in silence would flatter the mean.
    partial = f" ({len(numbers):,} of {len(values):,} defined)" * (len(numbers) < len(values))
    return f"{mean:{form}} ± {sd:{form}}{partial}"
