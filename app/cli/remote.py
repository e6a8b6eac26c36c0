"""Steps that several commands take with the service."""

import time
from typing import Any

from app.cli.output import remark
from app.client import Client, study_path
from app.core.errors import CallshotError

_MOVING = ("open", "cancelling", "killing", "deciding")
_POLL_SECONDS = 0.25
_OUTAGE_SECONDS = 600


def chosen_run(client: Client, slug: str, run: int | None) -> int:
    runs: list[int] = [each["id"] for each in client.get(study_path(slug))["runs"]]
    if not runs:
        raise CallshotError(
            "not_found", f"{slug} has no run yet. Start one with `callshot run {slug}`."
        )
    if run is not None and run not in runs:
        raise CallshotError("not_found", f"{slug} has no run {run}. Its runs are {runs}.")
    return run or runs[-1]


def is_moving(run: dict[str, Any]) -> bool:
    return run["state"] in _MOVING


def follow(client: Client, run_id: int) -> dict[str, Any]:
    """Shows a progress bar until the run is complete or has stopped, and returns the run."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    console, noted = Console(stderr=True), None
    run: dict[str, Any] = client.get(f"/runs/{run_id}", attempts=False)
    shown = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*shown, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(run["study"], total=run["progress"]["total"])
        while is_moving(run):
            bar.update(task, completed=run["progress"]["done"])
            if run["note"] not in (None, noted):
                remark(noted := run["note"])
            time.sleep(_POLL_SECONDS)
            run = _through_outages(client, run_id)
    return run


def _through_outages(client: Client, run_id: int) -> Any:
    """A run outlives a restart of the service, so the wait for it does too."""
    from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

    retrying = Retrying(
        retry=retry_if_exception(
            lambda e: isinstance(e, CallshotError) and e.code == "unavailable"
        ),
        stop=stop_after_delay(_OUTAGE_SECONDS),
        wait=wait_fixed(1),
        before_sleep=lambda state: (
            remark("Waiting for the service…") if state.attempt_number == 1 else None
        ),
        reraise=True,
    )
    return retrying(client.get, f"/runs/{run_id}", attempts=False)
