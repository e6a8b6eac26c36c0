"""How Helix's functions are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import jax
from jax.tree_util import Partial

P = ParamSpec("P")
T = TypeVar("T")

_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # On arrays this small, handing a reduction to a library costs more than doing it.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # The first would drop the barriers of `stored`, and the second cannot compile them.
    # The third splits short sums in two.
    "xla_disable_hlo_passes": (
        "cse_barrier_expander,small-while-loop-hoisting,tree_reduction_rewriter"
    ),
}


def bound(function: Callable[..., object], *data: object) -> Partial:
    """The function with its first arguments given. Other data need no recompilation."""
    return Partial(function, *data)  # type: ignore[no-untyped-call]


def stored(value: T) -> T:
    """The same value, computed once and kept in memory.

    Left alone, XLA recomputes cheap values inside every loop that reads them, once for each
    element that they broadcast to, and such loops are often too tangled to vectorise.
    """
    return cast(T, jax.lax.optimization_barrier(value))  # type: ignore[no-untyped-call]


def compiled(*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`jax.jit` for an outermost function, recompiled for each value of the named arguments."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        jitted = jax.jit(function, static_argnames=static, compiler_options=_OPTIONS)
        return cast(Callable[P, T], jitted)

    return decorate
