"""The symbolic task: three registers modulo 4, three operations, and programs of one or two.

Everything in this package lays items out as (program, query, state). States come last, so that
vector instructions run along them.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Program = tuple[int, ...]
Programs = tuple[Program, ...]

VALUES = 4
REGISTERS = 3
OPERATIONS = 3

# (register, state)
STATES: Integers = np.indices((VALUES,) * REGISTERS).reshape(REGISTERS, -1)

SINGLES: Programs = tuple(itertools.product(range(OPERATIONS), repeat=1))
PAIRS: Programs = tuple(itertools.product(range(OPERATIONS), repeat=2))
HELD_OUT: Program = (0, 1)
# After (R0, R1), registers b and c hold what R0 alone left there. Only a needs both operations.
HELD_OUT_QUERY = 0
TRAINED: Programs = SINGLES + tuple(pair for pair in PAIRS if pair != HELD_OUT)
PROGRAMS: Programs = (*TRAINED, HELD_OUT)


def execute(program: Program) -> Integers:
    """The registers after the program, from every initial state: (register, state)."""
    a, b, c = STATES
    for operation in program:
        a, b, c = [(b, c, a), ((a + b) % VALUES, b, c), (a, (b + 1) % VALUES, c)][operation]
    return np.stack([a, b, c])


def padded(program: Program) -> Program:
    """The first and second operation. A missing second one takes the next free number."""
    return (*program, OPERATIONS)[:2]


def labels(programs: Programs) -> Integers:
    """The right answers: (program, query, state)."""
    return np.stack([execute(program) for program in programs])


def chance() -> float:
    """Held-out accuracy of always giving the commonest training label, the smallest on a tie."""
    commonest = np.bincount(labels(TRAINED).ravel()).argmax()
    return float(np.mean(execute(HELD_OUT)[HELD_OUT_QUERY] == commonest))


def accuracies(answers: Integers) -> dict[str, float]:
    """Score a model's answers to `PROGRAMS`: held out, in training, and on each operation alone."""
    right = dict(zip(PROGRAMS, answers == labels(PROGRAMS), strict=True))
    return {
        "accuracy": float(right[HELD_OUT][HELD_OUT_QUERY].mean()),
        "train_accuracy": float(np.mean([right[program] for program in TRAINED])),
        **{f"r{single[0]}_accuracy": float(right[single].mean()) for single in SINGLES},
    }
