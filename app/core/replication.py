"""Compares a replication with the confirmatory run, trial by trial."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from app.core.contract import Grid
from app.core.metrics import Metrics

MAX_DIFFERENCES_LISTED = 1000


def compare(
    grid: Grid,
    first_verdict: Mapping[str, Any],
    first: Sequence[Metrics],
    second_verdict: Mapping[str, Any],
    second: Sequence[Metrics],
) -> dict[str, Any]:
    """Only registered metrics are compared, since exploratory ones are often timings."""
    differences = [
        (trial, name, old.get(name), new.get(name))
        for trial, old, new in zip(grid, first, second, strict=True)
        for name in trial.metrics
        if old.get(name) != new.get(name)
    ]
    differing = Counter(name for _, name, _, _ in differences)
    return {
        "run": first_verdict["run"],
        "same_outcomes": _outcomes(first_verdict) == _outcomes(second_verdict),
        "trials": len(grid),
        "identical": len(grid) - len({trial.position for trial, *_ in differences}),
        "differing": {name: differing[name] for name in grid.metrics},
        "differences": [
            {"params": trial.params, "metric": name, "confirmatory": old, "replication": new}
            for trial, name, old, new in differences[:MAX_DIFFERENCES_LISTED]
        ],
    }


def _outcomes(verdict: Mapping[str, Any]) -> list[str]:
    return [verdict["status"], *(claim["outcome"] for claim in verdict["claims"])]
