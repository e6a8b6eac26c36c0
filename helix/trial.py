"""The entry point of prereg/helix.md: run each trial's arm on its problem, and report on it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array
from scipy.stats import spearmanr

from helix import baselines, tuning
from helix.compiling import bound
from helix.model import Problem, Result
from helix.problems import address, colouring, network, sat
from helix.search import search

Params = Mapping[str, Any]
Metrics = dict[str, float | None]

_EVERYWHERE = ("hyperbolic", "flat", "polystep", "random")
_ABLATIONS = ("one_channel", "no_membrane")
ARMS = {
    "b1": (*_EVERYWHERE, *_ABLATIONS, "random_cost"),
    "b2": (*_EVERYWHERE, *_ABLATIONS, "random_cost"),
    "b3": (*_EVERYWHERE, "flat_global"),
    "control": (*_EVERYWHERE, "flat_global"),
    "b4": (*_EVERYWHERE, *_ABLATIONS),
}

_CHARTS: dict[str, address.Chart] = {"flat": "anchored", "flat_global": "root", "polystep": "root"}
_CURVE_POINTS = 12


class Trial(Protocol):
    @property
    def params(self) -> Params: ...
    def log(self, step: int, **values: float) -> None: ...


def run(trials: Iterable[Trial]) -> Iterator[Metrics]:
    """Trials share compiled code and nothing else. Each cell's first logs its learning curve."""
    for trial in trials:
        params = trial.params
        problem = problem_for(params)
        result = solve(problem, params)
        if params["instance"] == 1000 and params["seed"] == 0:
            _log_curve(trial, result)
        yield report(problem, params, result)


def problem_for(params: Params) -> Problem:
    bench, arm, instance = params["bench"], params["arm"], params["instance"]
    if arm not in ARMS.get(bench, ()):
        raise ValueError(f"Helix has no arm {arm!r} on {bench!r}. It has: {ARMS}.")
    curvature = 0.0 if arm in ("flat", "polystep") else 1.0
    match bench:
        case "b1":
            return _colouring(params["n"], params["degree"], instance, curvature)
        case "b2":
            return _sat(params["n"], instance, curvature)
        case "b4":
            return network.problem(instance, params["seed"], curvature)
    chart = _CHARTS.get(arm, "hyperbolic")
    return address.problem(
        params["depth"], instance, params["seed"], graded=bench == "b3", chart=chart
    )


def solve(problem: Problem, params: Params) -> Result:
    bench, arm, task = params["bench"], params["arm"], problem.task
    seed = 1000 * params["instance"] + params["seed"]
    if arm == "random":
        return baselines.random_search(problem, seed)
    settings = tuning.settings(bench, arm, params.get("candidate"))
    if arm == "polystep":
        on_tree = bench in ("b3", "control")
        method = baselines.polystep_es if on_tree else baselines.polystep_optimizer
        return method(task, settings, seed)
    if arm == "random_cost":
        task = replace(task, costs=bound(_noise, seed), corner_costs=None, target=-math.inf)
    return search(task, settings, seed)


def report(problem: Problem, params: Params, result: Result) -> Metrics:
    metrics: Metrics = {"evaluations": result.evaluations}
    if params["arm"] != "random_cost":
        metrics |= {"claimed": result.cost, **problem.recount(result)}
    if "success" in metrics:
        metrics["solved_at"] = result.found_at if metrics["success"] else None
    if params["bench"] in ("b1", "b2") and result.klein is not None:
        radius, length = result.klein.reshape(-1, 2).T
        varies = np.ptp(radius) > 0 and np.ptp(length) > 0
        metrics["annealing"] = float(spearmanr(radius, length).statistic) if varies else None
    return metrics


# Neighbouring trials differ in their seed or candidate, and so use the same few instances.
_colouring = lru_cache(maxsize=4)(colouring.problem)
_sat = lru_cache(maxsize=4)(sat.problem)


def _noise(seed: Array, rows: Array, step: Array) -> Array:
    return jax.random.normal(jax.random.fold_in(jax.random.key(seed), step), (len(rows),))


def _log_curve(trial: Trial, result: Result) -> None:
    steps = len(result.history)
    for step in sorted({round(step) for step in np.geomspace(1, steps, _CURVE_POINTS)}):
        trial.log(step * result.evaluations // steps, best_cost=float(result.history[step - 1]))
