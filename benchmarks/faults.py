"""Runs a study on a whole lab while its parts are killed at random, and checks what is left.

Run `python -m benchmarks.faults` from the root. It needs PostgreSQL and Redis installed.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, nullcontext, redirect_stdout, suppress
from itertools import cycle, islice
from pathlib import Path

import httpx2
import psutil

from tests.harness import Callshot, Postgres, Project, Redis, eventually, free_port

TRIALS_PER_JOB = 10
PATIENCE_SECONDS = 10

CONTRACT = """
run: study.trial:run
frozen: [study/]
trials:
  - grid: {{group: 0..{last_group}, seed: 0..9}}
    batch: [seed]
    metrics: [score]
estimates:
  score_interval: bootstrap(score)
claims:
  verdict:
    outcomes: {{PASS: mean(score) > 0.4, NEGATIVE: otherwise}}
"""
# Trials wait for their turn, so that the run cannot finish before the faults do.
TRIAL = """
import os, random, subprocess, time

subprocess.run("setsid sleep 3600 &", shell=True)  # the hardest kind of stray

def run(trial):
    number = 10 * trial.params["group"] + trial.params["seed"]
    while number >= os.path.getsize(os.environ["TURN"]):
        time.sleep(0.05)
    time.sleep(0.05)
    score = random.Random(number).random()
    print("trial", number)
    trial.log(0, loss=1 - score)
    if number % 7 == 0:
        (trial.dir / "score.txt").write_text(str(score))
    return {"score": score}
"""


class FaultyLab:
    """Its faults go only to processes that it started, and to their descendants."""

    FAULTS = (
        "kill_trial", "kill_worker", "kill_api", "kill_api_process",
        "flush_redis", "restart_redis", "restart_postgres",
    )  # fmt: skip

    def __init__(self, callshot, postgres, database_url, redis, workers, rng):
        self.callshot, self.postgres, self.redis, self.rng = callshot, postgres, redis, rng
        self.port, self.turn = free_port(), callshot.home.with_name("turn")
        self.turn.touch()
        callshot.settings |= {"broker_url": redis.url, "lease_seconds": 10, "max_attempts": 10}
        self.database_url = database_url
        self.lab = self.serve()
        self.workers = [self.worker(number) for number in range(workers)]

    def serve(self):
        return self.callshot.serve("--processes", 2, port=self.port, database_url=self.database_url)

    def worker(self, number):
        cores = sorted(os.sched_getaffinity(0))
        return self.callshot.worker(
            self.lab,
            f"host-{number}",
            cores=cores[number % len(cores)],
            pass_variables="TURN",
            max_load_per_core=1000,
            variables={"TURN": str(self.turn)},
        )

    def kill_trial(self):
        eventually(lambda: self._kill_one(self.workers, "launcher.py"), seconds=300, every=0.2)

    def kill_worker(self):
        number = self.rng.randrange(len(self.workers))
        self.workers[number].kill()
        self.workers[number].wait()
        self.workers[number] = self.worker(number)

    def kill_api(self):
        self.callshot.service.kill_group()
        eventually(lambda: not _listening(self.port))
        self.serve()

    def kill_api_process(self):
        eventually(lambda: self._kill_one([self.callshot.service], "spawn_main"))

    def flush_redis(self):
        assert self.redis.send("FLUSHALL") == "+OK"

    def restart_redis(self):
        self.redis.stop()
        time.sleep(self.rng.random())
        self.redis.start()

    def restart_postgres(self):
        self.postgres.stop(self.rng.choice([signal.SIGINT, signal.SIGQUIT]))
        time.sleep(self.rng.random())
        self.postgres.start()

    def progress(self, run):
        with suppress(httpx2.TransportError):
            if (reply := self.lab.admin.get(f"runs/{run}?attempts=false")).is_success:
                assert reply.json()["state"] != "stopped", reply.text
                return reply.json()["progress"]["done"]
        return -1

    def _kill_one(self, parents, named):
        with suppress(psutil.Error):
            found = [
                child
                for parent in parents
                for child in psutil.Process(parent.pid).children(recursive=True)
                if named in " ".join(child.cmdline()[:5])
            ]
            if found:
                self.rng.choice(found).kill()
                return True
        return False


def _listening(port):
    return any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections("tcp"))


def working_in(folder):
    """Every process whose working folder is, or was, below this one."""
    everyone = psutil.process_iter(["cwd", "cmdline"])
    return [p.info for p in everyone if (p.info["cwd"] or "").startswith(f"{folder}{os.sep}")]


def endure(callshot, postgres, database_url, redis, *, trials, workers, faults, seed):
    """Raises AssertionError if anything was lost, doubled or left running."""
    rng = random.Random(seed)
    site = FaultyLab(callshot, postgres, database_url, redis, workers, rng)
    lab, step = site.lab, trials / (faults + 1)
    contract = CONTRACT.format(last_group=trials // TRIALS_PER_JOB - 1)
    run, started = lab.start(contract, {"study/trial.py": TRIAL}), time.monotonic()
    plan = rng.sample(list(islice(cycle(site.FAULTS), faults)), faults)
    for number, fault in enumerate(plan, 1):
        os.truncate(site.turn, min(int((number + 1) * step), trials - 1))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while site.progress(run) < number * step and time.monotonic() < deadline:
            time.sleep(0.1)
        getattr(site, fault)()
    done_by_last_fault = eventually(lambda: site.progress(run) + 1, every=0.2) - 1
    os.truncate(site.turn, trials)
    eventually(lambda: site.progress(run) == trials, seconds=900, every=0.2)
    verdict, seconds = lab.verdict(wait=100), time.monotonic() - started

    recorded = [t for e in lab.ledger() if e["kind"] == "results" for t in e["data"]["trials"]]
    assert sorted(recorded) == list(range(trials))
    calm = lab.submit()  # a replication, with no faults
    eventually(lambda: site.progress(calm) == trials, seconds=900, every=0.2)
    expected = lab.get(f"runs/{calm}/verdict", wait=100)
    for part in ("status", "verdict", "claims", "estimates"):
        assert verdict[part] == expected[part], part
    assert _table(lab, run) == _table(lab, calm)
    assert _files(lab, run) == _files(lab, calm)
    callshot.run("audit", database_url=database_url)
    for number in range(workers):
        home = callshot.home.with_name(f"home-host-{number}")
        eventually(lambda home=home: not working_in(home), seconds=20)
    return {
        "verdict": verdict["verdict"],
        "results": len(recorded),
        "faults": dict(Counter(plan)),
        "results by the last fault": done_by_last_fault,
        "attempts": dict(Counter(each["outcome"] for each in lab.get(f"runs/{run}")["attempts"])),
        "seconds": round(seconds),
    }


def _table(lab, run):
    return [(trial["params"], trial["metrics"]) for trial in lab.trials(run, limit=100_000)]


def _files(lab, run):
    listed = lab.get(f"runs/{run}/artefacts", limit=100_000)["items"]
    return {(file["name"], file["sha256"]) for file in listed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"trials": 2000, "workers": 4, "faults": 105, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        root = Path(folder)
        redis, url = Redis(root), postgres.url(postgres.create())
        callshot = Callshot(root / "home", Project(root / "project"))
        try:
            findings = endure(callshot, postgres, url, redis, **options)
        finally:
            with nullcontext() if sys.exception() else redirect_stdout(None):
                callshot.close()  # which prints the logs
            redis.stop()
    print(json.dumps({**findings, "load": os.getloadavg()[1]}, indent=2))


if __name__ == "__main__":
    main()
