"""Commands that give and check evidence: `result`, `export`, `verify` and `audit`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from app.cli.output import AsJson, StudyName, answer, print_json
from app.core.errors import CallshotError

if TYPE_CHECKING:
    from app.evidence.steps.signatures import Trust

Key = Annotated[
    str | None,
    typer.Option(help="The signer you expect: its public key's PEM file, or that file's SHA-256."),
]
Receipts = Annotated[
    list[Path] | None,
    typer.Option("--receipt", help="A receipt saved earlier, which this history must contain."),
]

_MARKS = {True: ("ok", "green"), False: ("FAILED", "red"), None: ("--", None)}
_UNCONFIRMED = (
    "The signer is unconfirmed: anyone can sign a record with a key of their own. "
    "Get the lab's key from the lab, and pass it with --key."
)


def result(
    study: StudyName,
    append: Annotated[
        bool, typer.Option("--append", help="Append it to the plan in this checkout.")
    ] = False,
    run: Annotated[int | None, typer.Option(help="A replication's run, for its section.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a study's RESULT section, or append it to the plan without changing its hash.

    Example: callshot result kyma-v3 --append
    """
    from app.client import connect, study_path

    client = connect()
    section = client.text(f"{study_path(study)}/result.md", run=run)
    facts: dict[str, Any] = {"study": study, "markdown": section}
    message = section.rstrip()
    if append:
        plan = client.get(study_path(study))
        facts |= {
            "path": plan["path"],
            "sha256": plan["sha256"],
            "appended": _append(plan, section),
        }
        done = (
            "Appended the RESULT section to" if facts["appended"] else "This result is already in"
        )
        message = f"{done} {plan['path']}. Its frozen text keeps the SHA-256 {plan['sha256']}."
    answer(as_json, facts, message)


def export(
    study: StudyName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write; STUDY.zip by default.")
    ] = None,
    artefacts: Annotated[
        bool | None,
        typer.Option(help="Include all artefacts, or none. By default the smallest, to 100 MiB."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a study's evidence bundle, which anyone can check offline.

    Example: callshot export kyma-v3 -o kyma-v3.zip
    """
    from app.client import connect, study_path

    path = output or Path(f"{study}.zip")
    with _replacing(path) as file:
        try:
            sha256 = connect().download(f"{study_path(study)}/bundle", file, artefacts=artefacts)
        except CallshotError:
            if not file.tell():
                raise
            raise CallshotError(
                "unavailable",
                "The download was cut short, so nothing was written. If that happens again, an "
                "artefact may be damaged: run `callshot audit` on the server.",
            ) from None
    size = path.stat().st_size
    facts = {"study": study, "path": str(path), "bytes": size, "sha256": sha256}
    answer(
        as_json, facts, f"Wrote {path} ({size:,} bytes). Check it with `callshot verify {path}`."
    )


def verify(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="From `callshot export`.")],
    key: Key = None,
    receipts: Receipts = None,
    as_json: AsJson = False,
) -> None:
    """Check a bundle and work out its verdict again, offline. Exits 0 only if all of it holds.

    Example: callshot verify kyma-v3.zip --key lab.pem
    """
    from app.evidence.verify import verify_bundle

    findings = verify_bundle(bundle, _trust(key, receipts))
    if as_json:
        print_json(findings)
    else:
        _print_steps(findings["steps"])
        typer.echo(f"\n{_conclusion(findings)}")
        if findings["holds"] and not findings["signer_confirmed"]:
            typer.secho(_UNCONFIRMED, fg="yellow")
    raise typer.Exit(0 if findings["holds"] else 1)


def audit(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY]...", help="All studies by default.")
    ] = None,
    key: Key = None,
    receipts: Receipts = None,
    as_json: AsJson = False,
) -> None:
    """Check the live database and stores as `verify` checks a bundle. Run it on the server.

    Example: callshot audit --receipt kyma-v3.receipt.json
    """
    from app.services import audit as auditing
    from app.services.backend import Backend
    from app.settings import Settings

    audited = []
    backend = Backend.open(Settings.load())
    for findings in auditing.audit(backend, studies or [], _trust(key, receipts)):
        audited.append(findings)
        if not as_json:
            typer.echo(_conclusion(findings))
            _print_steps([step for step in findings["steps"] if step["holds"] is False])
    failed = sum(not findings["holds"] for findings in audited)
    if as_json:
        print_json({"holds": not failed, "studies": audited})
    else:
        typer.echo(f"Studies audited: {len(audited):,}. Failed: {failed:,}.")
    raise typer.Exit(1 if failed else 0)


def _append(plan: dict[str, Any], section: str) -> bool:
    from app.cli.checkout import repository_root
    from app.core.document import read_document, with_result

    path = repository_root() / plan["path"]
    blob = _read(path)
    document = read_document(blob)
    if document.sha256 != plan["sha256"]:
        raise CallshotError(
            "document_changed",
            f"Above any upper-case RESULT heading, {plan['path']} is not the text that was frozen. "
            f"Compare them with `git diff {plan['commit'][:12]} -- {plan['path']}`.",
        )
    # The hashes identify a section even after its wording has been edited.
    hashes = re.findall("[0-9a-f]{64}", section.partition("\n### Provenance\n")[2])
    if all(digest.encode() in blob for digest in hashes):
        return False
    if document.cut_line and not document.has_text_below:
        section = section.removeprefix("## RESULT\n")
    with _replacing(path.resolve()) as file:
        file.write(with_result(blob, section))
        os.fchmod(file.fileno(), path.stat().st_mode)
    return True


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Writes a file whole or not at all."""
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CallshotError("invalid_path", f"Cannot write {path}: {error.strerror}.") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CallshotError("not_found", f"Cannot read {path}: {error.strerror}.") from None


def _trust(key: str | None, receipts: list[Path] | None) -> "Trust":
    from app.evidence.steps.signatures import Receipt, Trust, fingerprint, public_key

    if key is not None and not re.fullmatch("[0-9a-fA-F]{64}", key):
        key = fingerprint(public_key(key, _read(Path(key))))
    held = (Receipt.parse(str(path), _read(path)) for path in receipts or [])
    return Trust(key and key.lower(), tuple(held))


def _print_steps(steps: list[dict[str, Any]]) -> None:
    for step in steps:
        mark, colour = _MARKS[step["holds"]]
        typer.echo(f"{step['step']}. {step['name']}: {typer.style(mark, fg=colour, bold=True)}")
        if step["holds"] is not None:
            typer.echo(f"   {_printable(step['detail'])}")


def _conclusion(findings: dict[str, Any]) -> str:
    if not findings["holds"]:
        return f"The evidence for {findings.get('study', 'this study')} DOES NOT HOLD."
    outcome = {"pending": "It has no verdict yet", "void": "It is void: a check failed"}.get(
        findings["status"], f"Verdict: {findings['verdict'] or 'decided, claim by claim'}"
    )
    source = " (self-reported results)" * findings["self_reported"]
    return _printable(f"The evidence for {findings['study']} holds. {outcome}{source}.")


def _printable(text: str) -> str:
    """A bundle's text must not drive the reader's terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
