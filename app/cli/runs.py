"""Commands that start, feed, stop and restart a run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from app.cli import checkout, following
from app.cli.output import AsJson, RunOption, StudyName, answer, remark
from app.cli.studies import CommitOption, ReasonOption
from app.core.errors import CallshotError

WaitOption = Annotated[bool, typer.Option("--wait", help="Follow the run to its end.")]


class Kind(StrEnum):
    pilot = "pilot"
    confirmatory = "confirmatory"
    replication = "replication"


def run(
    study: StudyName,
    kind: Annotated[
        Kind | None,
        typer.Option(help="By default confirmatory, or replication once there is a verdict."),
    ] = None,
    commit: CommitOption = None,
    wait: WaitOption = False,
    as_json: AsJson = False,
) -> None:
    """Put a pushed commit through the gate, and queue its trials.

    Example: callshot run dropout --wait
    """
    from app.client import connect, study_path

    client = connect()
    accepted = client.post(
        f"{study_path(study)}/runs", {"commit": checkout.commit_to_use(commit), "kind": kind}
    )
    lines = [
        f"Accepted run {accepted['id']} ({accepted['kind']}) of {study}: "
        f"{accepted['progress']['total']:,} trials at commit {accepted['commit'][:12]}."
    ]
    if changed := accepted["changed"]:
        more = " and more" if changed[10:] else ""
        lines.append(f"Changed since the freeze: {', '.join(changed[:10])}{more}.")
    if wait:
        remark("\n".join(lines))
        following.see_through(client, accepted["id"], as_json)
    else:
        advice = (
            accepted["note"]
            or f"Follow it with `callshot verdict {study} --run {accepted['id']} --wait`."
        )
        answer(as_json, accepted, "\n".join([*lines, advice]))


def upload(
    study: StudyName,
    tables: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RESULTS]...", exists=True, dir_okay=False, help="CSV or JSON."),
    ] = None,
    artefacts: Annotated[
        list[Path] | None,
        typer.Option(
            "--artefact", "-a", exists=True, help="A file or folder to keep with the run."
        ),
    ] = None,
    run_id: RunOption = None,
    as_json: AsJson = False,
) -> None:
    """Send results and artefacts to an external study. Each table is stored whole or not at all.

    With no run yet, the current commit goes through the gate first, which locks the plan.

    Example: callshot upload leakage counts.csv --artefact raw/
    """
    from app.cli.remote import chosen_run
    from app.client import connect, study_path

    if not tables and not artefacts:
        raise CallshotError("invalid_request", "Give a results table, or a file with --artefact.")
    files = _files(artefacts or [])
    client = connect()
    found = client.get(study_path(study))
    if found["external"] and not found["runs"]:
        opened = client.post(f"{study_path(study)}/runs", {"commit": checkout.commit_to_use(None)})
        remark(f"Accepted run {opened['id']} (confirmatory) of {study}, which locks its plan.")
    elif run_id is None and {each["kind"] for each in found["runs"]} == {"pilot"}:
        remark(f"This goes to the pilot. `callshot run {study}` opens the confirmatory run.")
    run_id = chosen_run(client, study, run_id)
    stored = [client.put_artefact(run_id, name, path) for name, path in files]
    lines = [f"Stored {each['name']} ({each['size']:,} bytes)." for each in stored]
    counts = {"accepted": 0, "repeated": 0}
    for table in tables or []:
        reply = client.request("POST", f"/runs/{run_id}/results", content=table.read_bytes()).json()
        counts = {
            **reply,
            **{name: counts[name] + reply[name] for name in ("accepted", "repeated")},
        }
        lines.append(
            "{table}: {accepted:,} new, {repeated:,} already there; "
            "{done:,} of {total:,} trials are in.".format(table=table, **reply)
        )
    answer(as_json, {"run": run_id, **counts, "artefacts": stored}, "\n".join(lines))


def cancel(
    study: StudyName,
    reason: ReasonOption,
    force: Annotated[bool, typer.Option("--force", help="Kill the running trials.")] = False,
    run_id: RunOption = None,
    as_json: AsJson = False,
) -> None:
    """Stop a run. Running trials finish first, and every result is kept.

    Example: callshot cancel dropout --reason "Electrical inspection"
    """
    from app.cli.remote import chosen_run
    from app.client import connect

    client = connect()
    run_id = chosen_run(client, study, run_id)
    reply = client.post(f"/runs/{run_id}/cancel", {"reason": reason, "force": force})
    state = {"cancelling": "will stop when its running trials finish", "killing": "is being killed"}
    answer(as_json, reply, f"Run {run_id} {state.get(reply['state'], 'has stopped')}.")


def resume(
    study: StudyName,
    reason: ReasonOption,
    timeout: Annotated[str | None, typer.Option(help="A higher time limit, such as 2h.")] = None,
    memory: Annotated[str | None, typer.Option(help="A higher memory limit, such as 8GB.")] = None,
    run_id: RunOption = None,
    wait: WaitOption = False,
    as_json: AsJson = False,
) -> None:
    """Run the missing trials of a stopped run, at the same commit.

    Example: callshot resume dropout --reason "Power is back" --timeout 2h
    """
    from app.cli.remote import chosen_run
    from app.client import connect

    client = connect()
    run_id = chosen_run(client, study, run_id)
    body = {"reason": reason, "timeout": timeout, "memory": memory}
    reply = client.post(f"/runs/{run_id}/resume", body)
    if wait:
        following.see_through(client, run_id, as_json)
    else:
        left = reply["progress"]["total"] - reply["progress"]["done"]
        answer(as_json, reply, f"Run {run_id} is open again, with {left:,} trials to go.")


def _files(paths: list[Path]) -> list[tuple[str, Path]]:
    """Each file with its artefact name: its path from the folder that holds the argument."""
    files = []
    for given in map(Path.resolve, paths):
        for path in sorted(given.rglob("*")) if given.is_dir() else [given]:
            if path.is_symlink():
                raise CallshotError(
                    "invalid_path", f"{path} is a symbolic link. Upload the file itself."
                )
            if path.is_file():
                files.append((path.relative_to(given.parent).as_posix(), path))
    return files
