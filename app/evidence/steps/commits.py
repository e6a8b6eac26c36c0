"""The freeze and the gate, done again on the git objects."""

from app.core.errors import CallshotError
from app.evidence.files import Evidence, Flaw
from app.evidence.record import Json, RunRecord
from app.evidence.wording import counted
from app.git.freeze import Freeze, is_under, read_freeze
from app.git.gate import check_source, require_descendant
from app.git.repository import Repository

# The ledger lists this many of a run's changed files.
_CHANGES_LISTED = 1000


def check_commits(evidence: Evidence, repository: Repository) -> str:
    record = evidence.record
    freezes: dict[int, Freeze] = {}
    for number, version in record.versions.items():
        freezes[number] = _freeze(repository, version.data)
        if number > 1:
            _require_amendment(repository, freezes[number - 1], freezes[number], version.data)
    for run in record.runs.values():
        _require_gate(repository, freezes[run.version], run)
    last = freezes[max(freezes)]
    paths = counted(len(last.entries), "frozen path")
    return (
        f"Commit {last.commit[:12]} holds the plan and {paths}; "
        f"{counted(len(record.runs), 'run')} passed the gate again."
    )


def _freeze(repository: Repository, stated: Json) -> Freeze:
    freeze = read_freeze(repository, _present(repository, stated["commit"]), stated["path"])
    found = {
        "sha256": freeze.document.sha256,
        "entries": freeze.entries,
        "has_text_below": freeze.document.has_text_below,
        "supersedes": freeze.contract.supersedes if freeze.contract else None,
    }
    for name, fact in found.items():
        if stated[name] != fact:
            raise Flaw(
                f"Commit {freeze.commit[:12]} does not hold version {stated['version']} as the "
                f"ledger records it: `{name}` differs."
            )
    return freeze


def _require_amendment(repository: Repository, old: Freeze, new: Freeze, stated: Json) -> None:
    require_descendant(repository, old.commit, new.commit)
    changed = repository.changed_files(old.commit, new.commit)
    if stated["changed"] != [path for path in changed if is_under(path, old.entries | new.entries)]:
        raise Flaw(f"Version {stated['version']} changed other frozen files than the ledger lists.")


def _require_gate(repository: Repository, freeze: Freeze, run: RunRecord) -> None:
    commit = _present(repository, run.commit)
    try:
        source = check_source(repository, freeze, commit, pilot=run.kind == "pilot")
    except CallshotError as refusal:
        # The rest of a refusal is advice for the researcher, which a reader cannot act on.
        reason = refusal.detail.partition(". ")[0].removesuffix(".")
        raise Flaw(f"The source of run {run.id} does not pass the gate. {reason}.") from None
    if run.accepted.data["changed"] != source.changed[:_CHANGES_LISTED]:
        raise Flaw(f"The source of run {run.id} changed other files than the ledger lists.")


def _present(repository: Repository, commit: str) -> str:
    # Only hexadecimal digits reach git, so that a ledger cannot pass it an option.
    if bytes.fromhex(commit).hex() != commit or repository.find_commit(commit) != commit:
        raise Flaw(f"The ledger names the commit {commit[:12]}, which the git objects do not hold.")
    return commit
