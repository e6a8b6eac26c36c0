"""Commands that read how studies are going, and how they came out."""

import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.output import AsJson, RunOption, StudyName, answer, columns, print_json, remark, say
from app.core.errors import CallshotError

if TYPE_CHECKING:
    from app.client import Client

_LOG_LINES = 15


def status(
    study: Annotated[str | None, typer.Argument(metavar="[STUDY]")] = None, as_json: AsJson = False
) -> None:
    """List the studies, or show one with its runs.

    Example: callshot status dropout
    """
    from app.client import connect, study_path

    client = connect()
    if study is None:
        page = client.get("/studies", limit=100_000)
        rows = [
            (s["slug"], s["status"], s["verdict"], _progress(s), s["title"]) for s in page["items"]
        ]
        listing = columns([("STUDY", "STATUS", "VERDICT", "TRIALS", "TITLE"), *rows])
        answer(as_json, page, listing if rows else "No studies yet. Begin with `callshot init`.")
        return
    found = client.get(study_path(study))
    runs = [client.get(f"/runs/{each['id']}", attempts=False) for each in found["runs"]]
    facts = [
        ("Study", f"{found['slug']}: {found['title']}"),
        ("Status", found["status"] + (f", {found['verdict']}" if found["verdict"] else "")),
        ("Plan", f"{found['path']}, version {found['version']}, at {found['commit'][:12]}"),
        ("SHA-256", found["sha256"]),
        ("Page", f"{client.url}{study_path(study)}"),
        *((f"Run {run['id']}", _run_line(run)) for run in runs),
    ]
    answer(as_json, {**found, "runs": runs}, columns(facts))


def verdict(
    study: StudyName,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the last trial.")] = False,
    expect: Annotated[
        str | None, typer.Option(metavar="OUTCOME", help="Exit 1 unless this is the verdict.")
    ] = None,
    run_id: Annotated[
        int | None, typer.Option("--run", help="A run's id, if not the confirmatory run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a study's verdict. NEGATIVE is a result too, so it exits 0 unless --expect differs.

    Example: callshot verdict dropout --wait --expect PASS
    """
    from app.cli.remote import chosen_run
    from app.client import connect, study_path

    client = connect()
    run_id = chosen_run(client, study, run_id) if run_id else client.get(study_path(study))["run"]
    if run_id and wait:
        found = _show_outcome(client, run_id, as_json)
    else:
        path = f"/runs/{run_id}" if run_id else study_path(study)
        found = _show_verdict(client, path, as_json)
    if expect is not None and found["verdict"] != expect:
        remark(f"Expected {expect}, but it is {found['verdict'] or found['status']}.")
        raise typer.Exit(1)


def logs(
    study: StudyName,
    attempt: Annotated[int | None, typer.Option(help="Only this attempt.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the run ends.")
    ] = False,
    run_id: RunOption = None,
    as_json: AsJson = False,
) -> None:
    """Print what a run's trials printed, attempt by attempt.

    Example: callshot logs dropout --follow
    """
    from app.cli.remote import chosen_run, is_moving
    from app.client import connect, study_path

    client = connect()
    if attempt is None or run_id:
        run_id = chosen_run(client, study, run_id)
    else:
        run_id = _run_with(client, client.get(study_path(study)), attempt)
    texts: dict[int, str] = {}
    ended: set[int] = set()
    while True:
        run = client.get(f"/runs/{run_id}")
        attempts = [each for each in run["attempts"] if attempt in (None, each["id"])]
        for each in (each for each in attempts if each["id"] not in ended):
            seen = texts.get(each["id"], "")
            new = client.text(f"/runs/{run_id}/attempts/{each['id']}/log", offset=len(seen))
            if not as_json and (new or each["id"] not in texts):
                say(f"== attempt {each['id']} on {each['host']}: {each['outcome']}\n{new}", end="")
            texts[each["id"]] = seen + new
            ended.update([each["id"]] if each["ended_at"] else [])
        if not (follow and is_moving(run)):
            break
        time.sleep(1)
    if as_json:
        print_json([{**each, "log": texts[each["id"]]} for each in attempts])


def trials(study: StudyName, run_id: RunOption = None, as_json: AsJson = False) -> None:
    """Print a run's per-trial results as CSV.

    Example: callshot trials dropout > results.csv
    """
    from app.cli.remote import chosen_run
    from app.client import connect

    client = connect()
    path = f"/runs/{chosen_run(client, study, run_id)}/trials"
    if not as_json:
        say(client.text(path, accept="text/csv"), end="")
        return
    items, after = [], 0
    while after is not None:
        page = client.get(path, after=after, limit=100_000)
        items += page["items"]
        after = page["next"]
    print_json(items)


def see_through(client: "Client", run_id: int, as_json: bool) -> None:
    """For the command that started a run: stopping with trials missing is a failure."""
    if _show_outcome(client, run_id, as_json)["status"] == "incomplete":
        _show_last_crash(client, run_id)
        raise typer.Exit(1)


def _show_last_crash(client: "Client", run_id: int) -> None:
    attempts = client.get(f"/runs/{run_id}")["attempts"]
    if crashes := [each["id"] for each in attempts if each["outcome"] in ("crashed", "failed")]:
        lines = client.text(f"/runs/{run_id}/attempts/{crashes[-1]}/log").splitlines()
        remark("\n  ".join([f"\nThe log of attempt {crashes[-1]} ends:", *lines[-_LOG_LINES:]]))


def _show_outcome(client: "Client", run_id: int, as_json: bool) -> dict[str, Any]:
    """Follows a run to its end, then prints its verdict, or for a pilot how it ended."""
    from app.cli.remote import follow

    run = follow(client, run_id)
    if run["kind"] != "pilot":
        return _show_verdict(client, f"/runs/{run_id}", as_json)
    advice = f"Its results: callshot trials {run['study']} --run {run_id}"
    answer(as_json, run, f"Run {run_id}: {_run_line(run)}\n{advice}")
    return run


def _show_verdict(client: "Client", path: str, as_json: bool) -> dict[str, Any]:
    found: dict[str, Any] = client.get(f"{path}/verdict")
    if as_json:
        print_json(found)
    else:
        say(client.text(f"{path}/verdict"), end="")
    return found


def _run_with(client: "Client", study: dict[str, Any], attempt: int) -> int:
    for run in reversed(study["runs"]):
        if any(each["id"] == attempt for each in client.get(f"/runs/{run['id']}")["attempts"]):
            return int(run["id"])
    raise CallshotError("not_found", f"{study['slug']} has no attempt {attempt}.")


def _progress(item: dict[str, Any]) -> str:
    return "{done:,}/{total:,}".format(**item["progress"]) if item["progress"] else ""


def _run_line(run: dict[str, Any]) -> str:
    line = f"{run['kind']} at {run['commit'][:12]}, {run['state']}, {_progress(run)} trials."
    return " ".join(filter(None, [line, run["verdict"], run["note"]])).replace("\n", " ")
