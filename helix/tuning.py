"""The pilot's candidates, the rule that picks among them, and the settings that it picked.

python -m helix.tuning PILOT.csv > helix/settings.json
"""

import csv
import json
import math
import random
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from helix.model import Settings

SETTINGS_FILE = Path(__file__).with_name("settings.json")

_CANDIDATES, _INSTANCES = 24, 4
# The metric that each problem is tuned on, with the sign that makes less better.
_LOSS = {
    "b1": ("conflicts", 1),
    "b2": ("unsatisfied", 1),
    "b3": ("distance", 1),
    "b4": ("accuracy", -1),
}


@cache
def candidates() -> list[Settings]:
    source = random.Random(24)

    def log_uniform(low: float, high: float) -> float:
        return math.exp(source.uniform(math.log(low), math.log(high)))

    return [
        Settings(
            epsilon=log_uniform(0.01, 2),
            radius=log_uniform(0.05, 5),
            pull=source.uniform(0, 0.8),
            anneal=source.random() < 0.5,
        )
        for _ in range(_CANDIDATES)
    ]


def winners(rows: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, int]]:
    """For each problem and arm: the best mean, then the fewest evaluations, then the first."""
    scores: dict[tuple[str, str], dict[int, list[tuple[Fraction, int]]]]
    scores = defaultdict(lambda: defaultdict(list))
    for row in rows:
        metric, sign = _LOSS[row["bench"]]
        score = (sign * Fraction(str(row[metric])), int(row["evaluations"]))
        scores[row["bench"], row["arm"]][int(row["candidate"])].append(score)

    chosen: dict[str, dict[str, int]] = defaultdict(dict)
    for (bench, arm), runs in sorted(scores.items()):
        if any(len(runs[number]) != _INSTANCES for number in range(_CANDIDATES)):
            raise ValueError(f"Helix: the pilot is incomplete for {arm} on {bench}.")
        chosen[bench][arm] = min(
            range(_CANDIDATES),
            key=lambda number: [sum(part) for part in zip(*runs[number], strict=True)],
        )
    return dict(chosen)


def settings(bench: str, arm: str, candidate: int | None = None) -> Settings:
    """What an arm runs with: a pilot's candidate, or else the one that won."""
    bench = "b3" if bench == "control" else bench
    if candidate is None:
        candidate = _chosen()[bench]["hyperbolic" if arm == "random_cost" else arm]
    drawn = candidates()[candidate]
    if arm == "one_channel":
        return replace(drawn, pull=0, channels=1, particles=12)
    return replace(drawn, pull=0) if arm in ("no_membrane", "polystep") or bench == "b3" else drawn


@cache
def _chosen() -> dict[str, dict[str, int]]:
    return dict(json.loads(SETTINGS_FILE.read_text()))


if __name__ == "__main__":
    with Path(sys.argv[1]).open(newline="", encoding="utf-8-sig") as table:
        print(json.dumps(winners(csv.DictReader(table)), indent=2))
