"""Commands that freeze a plan, amend it, and publish it."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli import checkout
from app.cli.output import AsJson, StudyName, answer, columns, remark
from app.core.errors import CallshotError
from app.home import home

if TYPE_CHECKING:
    from app.client import Client

CommitOption = Annotated[
    str | None, typer.Option("--commit", help="A commit, branch or tag, if not HEAD.")
]
ReasonOption = Annotated[str, typer.Option("--reason", "-m", help="Why. It enters the ledger.")]
ReceiptOption = Annotated[
    Path | None, typer.Option(help="Where to save the signed receipt, if not in CALLSHOT_HOME.")
]


def freeze(
    document: Annotated[Path, typer.Argument(metavar="DOC", exists=True, dir_okay=False)],
    slug: Annotated[str | None, typer.Option(help="The study's name, if not the file's.")] = None,
    repository: Annotated[
        str | None, typer.Option(help="The registered repository, if not found by its URL.")
    ] = None,
    commit: CommitOption = None,
    receipt: ReceiptOption = None,
    as_json: AsJson = False,
) -> None:
    """Freeze a pushed plan, and save the signed receipt.

    Example: callshot freeze prereg/dropout.md
    """
    from app.client import connect

    client, folder = connect(), document.parent.resolve()
    root = checkout.repository_root(folder)
    path = (folder / document.name).relative_to(root).as_posix()
    request = {
        "slug": slug or _as_slug(document.stem),
        "commit": checkout.commit_to_use(commit, root, path),
        "repository": repository or registered_name(client, checkout.remote_url(root)),
        "path": path,
    }
    version = client.post("/studies", request)
    _report(version, f"Froze {version['slug']}.", receipt, as_json)


def amend(
    study: Annotated[
        str, typer.Argument(metavar="STUDY", help="The study's slug, or its document.")
    ],
    reason: ReasonOption,
    commit: CommitOption = None,
    receipt: ReceiptOption = None,
    as_json: AsJson = False,
) -> None:
    """Record a change to a plan or its frozen code, before its run starts to report.

    Example: callshot amend dropout --reason "Freeze the training code"
    """
    from app.client import connect, study_path

    client = connect()
    path = study_path(_as_slug(Path(study).stem) if study.endswith(".md") else study)
    commit = checkout.commit_to_use(commit, document=client.get(path)["path"])
    version = client.post(f"{path}/amendments", {"commit": commit, "reason": reason})
    changes = [version["diff"], *(f"changed: {name}" for name in version["changed"])]
    headline = f"Amended {version['slug']} to version {version['version']}."
    _report(version, "\n".join([*filter(None, changes), "", headline]), receipt, as_json)


def publish(
    study: StudyName,
    undo: Annotated[bool, typer.Option("--undo", help="Ask for a token again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let anyone read a study, with its logs and artefacts, without a token.

    Example: callshot publish dropout
    """
    from app.client import connect, study_path

    client = connect()
    reply = client.request("PATCH", study_path(study), json={"published": not undo}).json()
    link = f"{client.url}{study_path(study)}"
    answer(as_json, reply, f"{study} is private again." if undo else f"Published at {link}")


def registered_name(client: "Client", url: str) -> str:
    """The repository with this remote. An admin's first freeze registers it."""
    from app.core.names import remote_identity, without_credentials

    known = {each["name"]: each["url"] for each in client.get("/repositories")["items"]}
    for name, known_url in known.items():
        if remote_identity(known_url) == remote_identity(url):
            return str(name)
    if client.get("/me")["role"] != "admin":
        raise CallshotError(
            "not_found",
            f"{without_credentials(url)} is not registered. An admin can `callshot repo add` it, "
            "or you can give its registered name with --repository.",
        )
    stem = _as_slug(remote_identity(url).rpartition("/")[2])
    name = next(
        n for n in (stem, *(f"{stem}-{i}" for i in range(2, len(known) + 2))) if n not in known
    )
    # Never this user's own credentials: `callshot repo add` is where the service is given some.
    client.post(
        "/repositories",
        {"name": name, "url": without_credentials(url) if url.startswith("http") else url},
    )
    remark(f"Registered {without_credentials(url)} as the repository {name}.")
    return name


def _as_slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-")[:90] or "study"


def _report(version: dict[str, Any], headline: str, receipt: Path | None, as_json: bool) -> None:
    name = f"{version['slug']}-v{version['version']}-{version['commit'][:12]}.json"
    receipt = receipt or home() / "receipts" / name
    receipt.parent.mkdir(parents=True, exist_ok=True)
    receipt.write_text(json.dumps(version["receipt"]))
    if version["has_text_below"]:
        remark("The document already has text below a RESULT heading. The study will say so.")
    facts = [
        ("SHA-256", version["sha256"]),
        ("Commit", version["commit"]),
        ("Frozen", ", ".join([version["path"], *version["frozen_paths"]])),
        ("Trials", version["trials"] or "none: the document has no contract"),
        ("Receipt", receipt),
        ("Next", f"callshot run {version['slug']}"),
    ]
    answer(as_json, {**version, "receipt_file": str(receipt)}, f"{headline}\n{columns(facts)}")
