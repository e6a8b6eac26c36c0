"""`callshot demo`: one of the bundled studies, from freeze to verdict."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.daemons import show_login_link
from app.cli.following import see_through
from app.cli.output import AsJson, remark
from app.core.errors import CallshotError
from app.home import INSTALLATION, home

if TYPE_CHECKING:
    from app.client import Client

_EXTRAS = {"helix": "polystep"}


def demo(
    study: Annotated[str, typer.Argument(metavar="[STUDY]", help="A bundled study.")] = "kyma-v3",
    as_json: AsJson = False,
) -> None:
    """Freeze a bundled study, show a refusal, run it, and print the verdict. Safe to run again.

    The studies are kyma-v3, kyma-v3-ablation, kyma-v3-robustness and helix.

    Example: callshot demo kyma-v3-ablation
    """
    bundled = sorted(path.stem for path in (INSTALLATION / "prereg").glob("*.md"))
    if study not in bundled:
        raise CallshotError(
            "not_found", f"There is no bundled study {study!r}. Try {', '.join(bundled)}."
        )
    if (extra := _EXTRAS.get(study)) and not find_spec(extra):
        raise CallshotError(
            "invalid_settings",
            f"{study} compares against {extra}, which needs PyTorch and is not installed. "
            f'In Callshot\'s checkout, run: pip install ".[{extra}]" (or uv sync --extra {extra})',
        )
    with _service() as (client, ours):
        see_through(client, _start(client, study), as_json)
        if sys.stdout.isatty() and not as_json:
            show_login_link(client.url, f"/studies/{study}")
            if ours:
                remark("Press Ctrl-C to stop. `callshot serve` brings it back.")
                with suppress(KeyboardInterrupt):
                    threading.Event().wait()


def _start(client: "Client", slug: str) -> int:
    """Takes the study as far as an accepted run, after the studies that it uses."""
    from app.cli.demo_repository import DemoRepository, bundled_contract
    from app.cli.remote import follow
    from app.cli.studies import registered_name
    from app.client import study_path

    contract, repository = bundled_contract(slug), DemoRepository(home() / "demo")
    for used in contract.uses.values():
        remark(f"{slug} uses the results of {used}, so that comes first.\n")
        remark(f"   {used}: {follow(client, _start(client, used))['verdict']}\n")
    if slug not in (each["slug"] for each in client.get("/studies", q=slug)["items"]):
        commit = repository.push_study(slug)
        name = registered_name(client, str(repository.remote))
        path = f"prereg/{slug}.md"
        client.post("/studies", {"slug": slug, "repository": name, "commit": commit, "path": path})
    study, runs = client.get(study_path(slug)), f"{study_path(slug)}/runs"
    remark(
        f"1. Froze {study['path']} at commit {study['commit'][:12]}.\n   SHA-256 {study['sha256']}"
    )

    remark("2. Pushed an edit to the frozen code, and asked for a run of it.")
    try:
        client.post(
            runs,
            {"commit": repository.push_edit(study["commit"], contract), "kind": "confirmatory"},
        )
    except CallshotError as refusal:
        if refusal.code != "frozen_path_changed":
            raise
        remark(f"   Refused ({refusal.code}): {refusal.detail}")

    run: int = study["run"] or client.post(runs, {"commit": study["commit"]})["id"]
    if study["status"] == "incomplete":
        client.post(f"/runs/{run}/resume", {"reason": "The demo was started again."})
    doing = (
        "was decided earlier, and there is no second try"
        if study["status"] in ("decided", "void")
        else f"is running its {study['trials']:,} trials"
    )
    remark(f"3. Run {run}, at the frozen commit, {doing}.\n")
    return run


@contextmanager
def _service() -> Iterator[tuple["Client", bool]]:
    """A client of this home's service, and whether we had to start it."""
    from app.client import Client
    from app.logs import configure_logs
    from app.server import Server
    from app.settings import EMBEDDED_BROKER, Settings

    def client() -> Client:
        return Client(*((home() / name).read_text().strip() for name in ("url", "token")))

    configure_logs("WARNING")
    # Whatever the environment says, a demonstration stays out of a lab's database.
    settings = Settings.load(database_url=None, artefact_url=None, broker_url=EMBEDDED_BROKER)
    ready = threading.Event()
    try:
        server = Server(settings, "127.0.0.1", 0, lambda _: ready.set())
    except CallshotError as error:
        if error.code != "already_exists":
            raise
        server = None
    if server is None:
        yield client(), False
        return
    thread = threading.Thread(target=server.run, name="service")
    thread.start()
    try:
        while thread.is_alive() and not ready.wait(0.1):
            pass
        yield client(), True
    finally:
        server.should_exit = True
        thread.join()
