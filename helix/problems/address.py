"""B3: find one address in the norm-5 tree, with or without a cost that points the way."""

import math
import random
from collections.abc import Sequence
from functools import cache, partial, reduce
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from helix.compiling import bound, compiled
from helix.geometry import clamp, exp, log
from helix.model import Problem, Result, Space, Task
from helix.problems import tree
from helix.step import Probe, orthoplex

Chart = Literal["hyperbolic", "anchored", "root"]
"""Where the steps are taken: in H², in the nearest node's tangent plane, or in the root's."""

Quaternion = tuple[int, int, int, int]

LETTERS: list[Quaternion] = [
    (1, 2, 0, 0), (1, 0, 2, 0), (1, 0, 0, 2), (1, -2, 0, 0), (1, 0, -2, 0), (1, 0, 0, -2)
]  # fmt: skip

# This far out in the root's plane only the angle matters, and much farther `exp` would overflow.
_FAR = 64.0


def problem(depth: int, instance: int, seed: int, *, graded: bool, chart: Chart) -> Problem:
    if not 1 <= depth <= tree.DEEPEST:
        raise ValueError(f"Helix: float64 decodes depths 1 to {tree.DEEPEST}, not {depth}.")
    word = target(depth, instance, seed)
    at_root = chart == "root"
    task = Task(
        Space(1, 2, curvature=0 if at_root else 1, horizon=math.inf, spread=0),
        block=1,
        budget=6 * 5 ** (depth - 1),
        costs=bound(_root_costs if at_root else _costs, np.array(word), np.array(graded)),
        target=0,
        probe=_anchored(depth) if chart == "anchored" else orthoplex,
    )
    return Problem(task, partial(_guess, depth, at_root), partial(recount, word, at_root))


def target(depth: int, instance: int, seed: int) -> list[int]:
    """A uniform reduced word, independent for every instance and seed."""
    source = random.Random(f"target {instance} {seed}")
    word = [source.randrange(6)]
    while len(word) < depth:
        word.append((word[-1] + 3 + source.randrange(1, 6)) % 6)
    return word


def recount(goal: Sequence[int], at_root: bool, result: Result) -> dict[str, float]:
    """Check the answer in integer quaternions, and read its distance from the goal off a norm."""
    with jax.enable_x64(True):
        word = np.asarray(_decode(result.point[0], len(goal), at_root)).tolist()
    answer = quaternion(word)
    if _norm(answer) != 5 ** len(goal) or factorise(answer) != word:
        raise ArithmeticError(f"Helix: the word {word} is not a node at depth {len(goal)}.")
    # The letters that both words begin with cancel, leaving a factor of 5 each.
    between = _multiply(_conjugate(answer), quaternion(goal))
    distance = round(math.log(_norm(between) // math.gcd(*between) ** 2, 5))
    return {"success": int(distance == 0), "distance": distance}


def quaternion(word: Sequence[int]) -> Quaternion:
    return reduce(_multiply, (LETTERS[letter] for letter in word), (1, 0, 0, 0))


def factorise(product: Quaternion) -> list[int]:
    """A reduced word from its quaternion: only its last letter divides it on the right."""
    for letter, divisor in enumerate(LETTERS):
        a, b, c, d = _multiply(product, _conjugate(divisor))
        if math.gcd(a, b, c, d) % 5 == 0:
            return [*factorise((a // 5, b // 5, c // 5, d // 5)), letter]
    return []


def _multiply(p: Quaternion, q: Quaternion) -> Quaternion:
    (a, b, c, d), (e, f, g, h) = p, q
    return (
        a * e - b * f - c * g - d * h,
        a * f + b * e + c * h - d * g,
        a * g - b * h + c * e + d * f,
        a * h + b * g - c * f + d * e,
    )


def _conjugate(q: Quaternion) -> Quaternion:
    return (q[0], -q[1], -q[2], -q[3])


def _norm(q: Quaternion) -> int:
    return sum(part * part for part in q)


def _costs(goal: Array, graded: Array, rows: Array, step: Array) -> Array:
    depth = len(goal)
    wrong = tree.decode(rows[:, 0].T, depth) != goal[:, None]
    distance = 2 * jnp.max(wrong * jnp.arange(depth, 0, -1)[:, None], axis=0)
    return jnp.where(graded, distance, distance > 0)


def _root_costs(goal: Array, graded: Array, rows: Array, step: Array) -> Array:
    return _costs(goal, graded, _lift(rows.T).T, step)


def _lift(v: Array) -> Array:
    return exp(clamp(v, _FAR), 1)


@compiled("depth", "at_root")
def _decode(point: Array, depth: int, at_root: bool) -> Array:
    return tree.decode(_lift(point) if at_root else point, depth)


@cache
def _anchored(depth: int) -> Probe:
    """Compiled code is found by a function's identity, so each depth must keep to one."""
    return partial(tree.anchored, depth=depth)


def _guess(depth: int, at_root: bool, source: np.random.Generator, count: int) -> Array:
    # Any letter but the inverse of the last lies 4 to 8 places on from it.
    turns = source.integers(4, 9, (depth, count))
    turns[0] = source.integers(6, size=count)
    return _place(turns.cumsum(axis=0) % 6, at_root)


@compiled("at_root")
def _place(words: Array, at_root: bool) -> Array:
    nodes = tree.embed(words)
    return (log(nodes, 1) if at_root else nodes).T
