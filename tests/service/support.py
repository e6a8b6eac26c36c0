"""What several of the service's test modules share."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from tests.harness import CONTRACT, scores

TRIALS = [{"arm": arm, "seed": seed} for arm in ("ours", "baseline") for seed in (0, 1)]
ROWS = [trial | scores(trial) for trial in TRIALS]
WITH_PILOT = CONTRACT.replace(
    "let:", "  - {grid: {arm: ours, seed: 100..101}, metrics: [score], pilot: true}\nlet:"
)


def unbatched(seeds, extra=""):
    """A contract with a job for each of its 2 × `seeds` trials."""
    return extra + CONTRACT.replace("    batch: [seed]\n", "").replace("0..1", f"0..{seeds - 1}")


def at_once(*actions):
    """Starts the actions together, each on a thread of its own, and returns what they return."""
    start = Barrier(len(actions))

    def act(action):
        start.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(act, actions))


def entries(lab, kind, slug="study"):
    """The data of the ledger's entries of one kind."""
    return [entry["data"] for entry in lab.ledger(slug) if entry["kind"] == kind]


def statuses(replies):
    return sorted(reply.status_code for reply in replies)
