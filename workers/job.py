"""One attempt at a job: hands its trials to the launcher, and passes on what they produce."""

import json
import logging
import math
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from app.core.contract import fill_command
from app.core.errors import CallshotError
from app.core.metrics import MAX_EXACT_INTEGER, clean_metrics, clean_name, label
from app.core.names import relative_path, trial_folder
from app.core.protocol import Assignment, Claim, End, TrialResult, reported_metrics
from workers.host import Host
from workers.process import Launcher
from workers.reporter import Environment, Point, Reporter
from workers.watch import Interruption, Watch
from workers.workspace import Workspace

EXTRAS_FILE = "callshot-extras.json"
_MIN_IMPORT_SECONDS = 600

log = logging.getLogger(__name__)


class Attempt:
    def __init__(
        self, host: Host, claim: Claim, reporter: Reporter, stopping: threading.Event
    ) -> None:
        self._host, self._claim, self._reporter = host, claim, reporter
        self._watch = Watch(reporter, stopping, claim.limits.memory)
        self._workspace = Workspace(host, claim, reporter, self._watch)
        self._in_flight: dict[int, Assignment] = {}

    def run(self) -> End | None:
        """Returns how the attempt was cut short, or None if every trial finished."""
        try:
            with self._workspace, self._blaming_a_full_disk():
                self._run_trials(self._start())
        except Interruption as interruption:
            return self._end(interruption)
        except Exception as error:
            if not isinstance(error, CallshotError | OSError):
                log.exception("attempt failed", extra={"attempt": self._claim.attempt})
            return self._end(self._watch.unwanted() or Interruption("failed", str(error)))
        return None

    @contextmanager
    def _blaming_a_full_disk(self) -> Iterator[None]:
        """A crash can make a trial count as missing, which the host's fault must never do."""
        try:
            yield
        except Interruption as cause:
            if cause.outcome == "crashed" and self._host.is_short_of_disk():
                raise Interruption("failed", f"The worker's disk is full. {cause.detail}") from None
            raise

    def _start(self) -> Launcher:
        claim, launcher = self._claim, self._workspace.launch()
        watts = self._host.settings.host_watts
        host = {"name": claim.host, "threads": claim.limits.threads, "watts": watts}
        launcher.send(
            {**claim.model_dump(include={"function", "entry_file", "batched"}), "host": host}
        )
        facts = self._workspace.description()
        limit = max(claim.limits.timeout or math.inf, _MIN_IMPORT_SECONDS)
        _, python = next(self._watch.events(launcher, limit, "failed"))
        self._reporter.add(Environment({**facts, "python": python}))
        return launcher

    def _run_trials(self, launcher: Launcher) -> None:
        claim = self._claim
        for start in range(0, len(claim.trials), claim.batch_size):
            self._watch.check()
            if self._reporter.order == "stop":
                raise Interruption("cancelled", "The run was cancelled between trials.")
            self._run_batch(launcher, claim.trials[start : start + claim.batch_size])

    def _run_batch(self, launcher: Launcher, batch: list[Assignment]) -> None:
        self._in_flight = {trial.position: trial for trial in batch}
        launcher.send([self._order(trial) for trial in batch])
        limit = (self._claim.limits.timeout or math.inf) * len(batch)
        for kind, position, *facts in self._watch.events(launcher, limit, "crashed"):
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

    def _add_points(self, trial: Assignment, step: int, values: dict[str, float]) -> None:
        if abs(step) > MAX_EXACT_INTEGER:
            raise CallshotError("invalid_results", f"The step {step} is beyond 2**53.")
        for name, value in values.items():
            self._reporter.add(Point(trial.position, clean_name(name), step, value))

    def _finish(self, trial: Assignment, raw: dict[str, Any], wall: float, cpu: float) -> None:
        kept, extras = _sort_out(trial, raw)
        metrics = reported_metrics(kept, trial.metrics)
        if extras:
            (self._trial_folder(trial) / EXTRAS_FILE).write_text(json.dumps(extras))
            self._reporter.note(f"{', '.join(extras):.200} cannot be metrics: see {EXTRAS_FILE}.")
        self._upload_artefacts(trial)
        del self._in_flight[trial.position]
        self._reporter.add_result(
            TrialResult(
                position=trial.position, metrics=metrics, wall_seconds=wall, cpu_seconds=cpu
            )
        )

    def _upload_artefacts(self, trial: Assignment) -> None:
        folder, root = self._trial_folder(trial), self._workspace.folder
        for path in sorted(folder.rglob("*")):
            name = f"{trial_folder(trial.params)}/{path.relative_to(folder)}"
            try:
                if path.is_symlink() or path.resolve() != root.resolve() / path.relative_to(root):
                    raise CallshotError("invalid_path", "It is a symbolic link.")
                if path.is_file():
                    self._reporter.add_artefact(relative_path(name), path)
            except CallshotError as error:
                # A file that can never be stored must not cost the trial its result.
                if error.code not in ("invalid_path", "too_large"):
                    raise
                self._reporter.note(f"The artefact {name!r} was refused. {error.detail}")
        shutil.rmtree(folder, ignore_errors=True)

    def _trial_folder(self, trial: Assignment) -> Path:
        return self._workspace.folder / f"trial-{trial.position}"

    def _end(self, cause: Interruption) -> End:
        trial = next(iter(self._in_flight.values()), None)
        detail = self._workspace.with_short_paths(cause.detail)
        detail = detail.encode(errors="replace").decode().replace("\0", "")[:2000]
        where = f" at {label(trial.params)}" if trial else ""
        self._reporter.note(f"{cause.outcome}{where}: {detail}")
        return End(outcome=cause.outcome, detail=detail, position=trial.position if trial else None)


def _sort_out(trial: Assignment, raw: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics, and the unregistered values that cannot be any but must not cost the result."""
    kept, extras = {}, {}
    for name, value in raw.items():
        if name in trial.metrics or (name not in trial.params and _is_storable(name, value)):
            kept[name] = value
        elif name not in trial.params or value != trial.params[name]:  # an echo says nothing
            extras[name] = value
    return kept, extras


def _is_storable(name: str, value: object) -> bool:
    try:
        clean_metrics({name: value})
    except CallshotError:
        return False
    return True
