"""B2: satisfy the most clauses of a random 3-SAT formula, with 8 variables to a point of H⁸."""

import math
import random
from functools import partial

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from helix.model import Problem, Result, Space
from helix.problems import nogoods

Clause = list[tuple[int, bool]]
"""Each literal is a variable, and whether it is positive."""

_DIM = 8


def problem(n: int, instance: int, curvature: float) -> Problem:
    clauses = formula(n, instance)
    variable, positive = np.moveaxis(np.array(clauses), -1, 0)
    failures = np.stack([*np.divmod(variable, _DIM), 1 - positive], axis=-1)
    space = Space(math.ceil(n / _DIM), _DIM, curvature)
    task = nogoods.task(space, 4, 300 * n, decode, failures)
    return Problem(task, partial(_guess, space.factors), partial(recount, clauses))


def formula(n: int, instance: int) -> list[Clause]:
    source = random.Random(instance)
    return [
        [(variable, source.random() < 0.5) for variable in source.sample(range(n), 3)]
        for _ in range(int(4.27 * n))
    ]


def decode(points: Array) -> Array:
    """Spatial and Poincaré coordinates have the same signs."""
    return points > 0


def recount(clauses: list[Clause], result: Result) -> dict[str, float]:
    values = [x > 0 for x in result.point.ravel().tolist()]
    satisfied = sum(
        values[a] == p or values[b] == q or values[c] == r for (a, p), (b, q), (c, r) in clauses
    )
    return {"satisfied": satisfied / len(clauses), "unsatisfied": len(clauses) - satisfied}


def _guess(factors: int, source: np.random.Generator, count: int) -> ArrayLike:
    return np.unpackbits(np.frombuffer(source.bytes(count * factors), np.uint8))
