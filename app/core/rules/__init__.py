"""Checking a contract's rules at the freeze, and applying them to results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.core.contract import Contract
from app.core.metrics import Metrics
from app.core.rules.freeze import survey
from app.core.rules.scope import Study
from app.core.rules.verdict import decide

__all__ = ["ENGINE_VERSION", "Used", "check_rules", "evaluate"]

ENGINE_VERSION = "1"
"""Stored with each verdict. Results decided under one version must always decide alike."""


@dataclass
class Used:
    """A decided study that a contract `uses`, with results by position in its registered grid."""

    contract: Contract
    results: Sequence[Metrics]


def check_rules(contract: Contract, used: Mapping[str, Contract]) -> None:
    """Refuse unknown names, empty selections, keys that cannot pair, and too much work."""
    grids = {name: other.registered for name, other in used.items()}
    for rule in survey(contract, grids).unchecked:
        missing = ", ".join(name for name in contract.uses if name not in used)
        raise rule.node.error(f"{rule.name} reads a used study that is not at hand: {missing}.")


def evaluate(
    contract: Contract, results: Sequence[Metrics], used: Mapping[str, Used]
) -> dict[str, Any]:
    """The verdict on every registered trial's metrics, given by position."""
    for grid, rows in [
        (contract.registered, results),
        *((other.contract.registered, other.results) for other in used.values()),
    ]:
        if len(rows) != len(grid):
            raise ValueError(f"A verdict needs all {len(grid)} results, not {len(rows)}.")
    study = Study(contract, results)
    for name, other in used.items():
        study.use(name, other.contract.registered, other.results)
    return decide(study) | {"engine": ENGINE_VERSION}
