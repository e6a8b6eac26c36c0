"""KYMA beside its literal transcription, in CPU seconds on one core (Linux).

    python -m benchmarks.kyma_speed [--literal-seconds N]

`kyma` trains for all 3,000 epochs. A literal model trains for as many epochs as fit in about N
seconds, and its time is scaled to 3,000: every epoch does the same arithmetic.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from types import SimpleNamespace

import jax

from benchmarks import kyma_literal as literal
from kyma.arms import ARMS
from kyma.training import COMPILER_OPTIONS, EPOCHS, train
from kyma.trial import run

# The two jobs of prereg/kyma-v3.md.
JOBS = [
    ["substrate", "mlp", "gnn", "transformer"],
    ["sequential", "mlp_large", "gnn_large", "transformer_large"],
]
# No study registers these.
SEEDS = range(1000, 1005)


def cpu_seconds(work):
    """The median of three runs, after one that compiles and warms up."""
    return statistics.median(timeit.repeat(work, timer=time.process_time, repeat=4, number=1)[1:])


def fast_seconds(arm):
    weights = ARMS[arm].initial_weights(SEEDS[0])
    return cpu_seconds(lambda: train(ARMS[arm], weights))


def literal_seconds(arm, budget):
    """The time scaled to a whole training, and the number of epochs that were timed."""
    weights = ARMS[arm].initial_weights(SEEDS[0])

    def timed(epochs):
        lowered = literal.train.lower(weights, arm, ARMS[arm].learning_rate, epochs)
        compiled = lowered.compile(COMPILER_OPTIONS)
        return cpu_seconds(lambda: jax.block_until_ready(compiled(weights))) / epochs

    epochs = min(EPOCHS, max(2, round(budget / timed(2))))
    return timed(epochs) * EPOCHS, epochs


def run_job(arms):
    with tempfile.TemporaryDirectory() as folder:
        trial = SimpleNamespace(
            dir=Path(folder), host=SimpleNamespace(watts=None), log=lambda step, **values: None
        )
        for arm in arms:
            for seed in SEEDS:
                trial.params = {"arm": arm, "seed": seed}
                run(trial)


def study_seconds():
    """Both jobs, each in a fresh process: imports, compilation, training and scoring."""
    before = os.times()
    for arms in JOBS:
        subprocess.run([sys.executable, "-m", __spec__.name, "--job", *arms], check=True)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def compare(budget):
    print(f"JAX {jax.__version__}, load average {os.getloadavg()[0]:.1f}\n")
    print("| Arm | Literal, s | Epochs timed | `kyma`, s | Ratio |\n|---|---|---|---|---|")
    literal_study = 0
    for arm in [*JOBS[0], *JOBS[1], "phasor", "pairwise", "short"]:
        (slow, epochs), fast = literal_seconds(arm, budget), fast_seconds(arm)
        print(f"| `{arm}` | {slow:.1f} | {epochs:,} | {fast:.3f} | {slow / fast:,.0f}× |")
        if any(arm in job for job in JOBS):
            literal_study += slow * len(SEEDS)
    study = study_seconds()
    print(
        f"\nKYMA v3, 40 trials: literal training alone {literal_study:,.0f} s; "
        f"kyma with imports and compilation {study:.1f} s ({literal_study / study:.0f}×)."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--literal-seconds", type=float, default=3, metavar="N")
    parser.add_argument("--job", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # Before JAX starts its backend, which sizes its thread pools by the cores it may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if options.job:
        run_job(options.job)
    else:
        compare(options.literal_seconds)
