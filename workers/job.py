"""One attempt at a job: check out, start the launcher, and see its trials through."""

import logging
import math
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from app.client import Client
from app.core.contract import fill_command
from app.core.errors import CallshotError
from app.core.metrics import MAX_EXACT_INTEGER, clean_name, label
from app.core.names import relative_path, trial_folder
from app.core.protocol import Assignment, Claim, End, Ending, TrialResult, reported_metrics
from workers import environments
from workers.checkout import check_out
from workers.host import CAN_PIN, Host
from workers.process import TrialProcess
from workers.reporter import Environment, Point, Reporter

_TICK_SECONDS = 0.1
_MIN_IMPORT_SECONDS = 600

log = logging.getLogger(__name__)


class Interruption(Exception):
    def __init__(self, outcome: Ending, detail: str) -> None:
        self.outcome, self.detail = outcome, detail


class Attempt:
    def __init__(
        self,
        host: Host,
        client: Client,
        claim: Claim,
        reporter: Reporter,
        stopping: threading.Event,
    ) -> None:
        self._host, self._client, self._claim = host, client, claim
        self._reporter, self._stopping = reporter, stopping
        self._folder = host.jobs / str(claim.attempt)
        self._checkout = self._folder / "source"
        self._in_flight: dict[int, Assignment] = {}
        self._memory_checked_at = 0.0

    def run(self) -> End | None:
        """Returns how the attempt was cut short, or None if every trial finished."""
        try:
            self._run_trials()
        except Interruption as interruption:
            return self._end(interruption.outcome, interruption.detail)
        except Exception as error:
            if not isinstance(error, CallshotError | OSError):
                log.exception("attempt failed", extra={"attempt": self._claim.attempt})
            outcome: Ending = "killed" if self._reporter.order == "kill" else "failed"
            return self._end("released" if self._stopping.is_set() else outcome, str(error))
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
        return None

    def _run_trials(self) -> None:
        claim = self._claim
        with closing(self._launch()) as process:
            for start in range(0, len(claim.trials), claim.batch_size):
                if self._reporter.order != "continue":
                    raise Interruption("cancelled", "The run was cancelled between trials.")
                self._run_batch(process, claim.trials[start : start + claim.batch_size])

    def _launch(self) -> TrialProcess:
        claim, host, reporter = self._claim, self._host, self._reporter
        scratch = self._folder / "tmp"
        scratch.mkdir(parents=True)
        check_out(host.sources, claim, self._checkout, self._download_source)
        interpreter = environments.OWN
        if claim.environment:
            interpreter = environments.pinned(
                host.environments, self._checkout, claim.environment, self._log
            )
        threads, passed = (
            claim.limits.threads,
            host.settings.pass_variables.replace(",", " ").split(),
        )
        variables = environments.scrubbed_variables(
            interpreter, self._checkout, scratch, threads, passed
        )
        process = TrialProcess(interpreter.python, self._checkout, variables, self._log)
        try:
            process.send(
                {
                    **claim.model_dump(include={"function", "entry_file", "batched"}),
                    "cores": [host.cores[slot] for slot in claim.slots] if CAN_PIN else None,
                    "host": {
                        "name": claim.host,
                        "threads": threads,
                        "watts": host.settings.host_watts,
                    },
                }
            )
            facts = {
                **host.hardware(),
                "threads": threads,
                "packages": environments.packages(interpreter),
            }
            limit = max(claim.limits.timeout or math.inf, _MIN_IMPORT_SECONDS)
            _, python = next(e for e in self._events(process, limit, "failed") if e[0] == "ready")
            reporter.add(Environment({**facts, "python": python}))
        except BaseException:
            process.close()
            raise
        return process

    def _download_source(self, pack: IO[bytes]) -> None:
        def from_the_start() -> None:
            pack.seek(0)
            pack.truncate()
            self._client.download(f"/runs/{self._claim.run}/source", pack, self._reporter.headers)

        self._reporter.patiently(from_the_start)

    def _run_batch(self, process: TrialProcess, batch: list[Assignment]) -> None:
        self._in_flight = {trial.position: trial for trial in batch}
        process.send([self._order(trial) for trial in batch])
        limit = (self._claim.limits.timeout or math.inf) * len(batch)
        for kind, position, *facts in self._events(process, limit, "crashed"):
            # A stray thread may still be logging for a trial that has finished.
            if trial := self._in_flight.get(position):
                try:
                    (self._finish if kind == "result" else self._add_points)(trial, *facts)
                except CallshotError as error:
                    if error.code != "invalid_results":
                        raise
                    raise Interruption("crashed", error.detail) from None
            if not self._in_flight:
                return

    def _order(self, trial: Assignment) -> dict[str, Any]:
        folder = self._trial_folder(trial)
        folder.mkdir()
        places = {"dir": str(folder), "out": f"{folder}.json"}
        command = fill_command(self._claim.command or [], {**trial.params, **places})
        return {"position": trial.position, "params": trial.params, "command": command, **places}

    def _events(
        self, process: TrialProcess, seconds: float, failure: Ending
    ) -> Iterator[list[Any]]:
        """Events for as long as the process lives, keeps to its limits, and is wanted."""
        deadline = time.monotonic() + seconds
        while True:
            for event in process.events(_TICK_SECONDS):
                if event[0] == "error":
                    raise Interruption(failure, event[1])
                paused = time.monotonic()
                yield event
                deadline += time.monotonic() - paused  # a slow upload is not the trial's time
            if self._reporter.order == "kill":
                raise Interruption("killed", "The run was cancelled by force.")
            if self._stopping.is_set():
                raise Interruption("released", "The worker was shut down.")
            if time.monotonic() > deadline:
                raise Interruption(failure, f"It ran past the time limit of {seconds:g} s.")
            self._check_memory(process, failure)

    def _check_memory(self, process: TrialProcess, failure: Ending) -> None:
        limit = self._claim.limits.memory
        if limit and time.monotonic() - self._memory_checked_at > _TICK_SECONDS:
            self._memory_checked_at = time.monotonic()
            if process.memory() > limit:
                raise Interruption(failure, f"It used over the memory limit of {limit >> 20:,} MB.")

    def _add_points(self, trial: Assignment, step: int, values: dict[str, float]) -> None:
        if abs(step) > MAX_EXACT_INTEGER:
            raise CallshotError("invalid_results", f"The step {step} is beyond 2**53.")
        for name, value in values.items():
            self._reporter.add(Point(trial.position, clean_name(name), step, value))

    def _finish(self, trial: Assignment, raw: object, wall: float, cpu: float) -> None:
        metrics = reported_metrics(raw, trial.metrics)
        self._upload_artefacts(trial)
        del self._in_flight[trial.position]
        self._reporter.add_result(
            TrialResult(
                position=trial.position, metrics=metrics, wall_seconds=wall, cpu_seconds=cpu
            )
        )

    def _upload_artefacts(self, trial: Assignment) -> None:
        folder = self._trial_folder(trial)
        for path in sorted(folder.rglob("*")):
            name = f"{trial_folder(trial.params)}/{path.relative_to(folder)}"
            try:
                if path.resolve() != self._folder.resolve() / path.relative_to(self._folder):
                    raise CallshotError("invalid_path", "It is a symbolic link.")
                if path.is_file():
                    self._reporter.add_artefact(relative_path(name), path)
            except CallshotError as error:
                # A file that can never be stored must not cost the trial its result.
                if error.code not in ("invalid_path", "too_large"):
                    raise
                self._log(f"[callshot] The artefact {name!r} was refused. {error.detail}\n")
        shutil.rmtree(folder, ignore_errors=True)

    def _trial_folder(self, trial: Assignment) -> Path:
        return self._folder / f"trial-{trial.position}"

    def _end(self, outcome: Ending, detail: str) -> End:
        trial = next(iter(self._in_flight.values()), None)
        detail = self._without_paths(detail).encode(errors="replace").decode().replace("\0", "")
        self._log(
            f"[callshot] {outcome}{f' at {label(trial.params)}' if trial else ''}: {detail}\n"
        )
        return End(
            outcome=outcome, detail=detail[:2000], position=trial.position if trial else None
        )

    def _log(self, text: str) -> None:
        self._reporter.add_log(text.replace(f"{self._checkout}/", ""))

    def _without_paths(self, text: str) -> str:
        """An attempt's detail enters the ledger, which is exported and may be published."""
        text = text.replace(f"{self._checkout}/", "")
        for folder in (self._folder, self._host.settings.home, sys.prefix, sys.base_prefix):
            text = text.replace(str(folder), "…")
        return text
