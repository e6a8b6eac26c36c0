"""Verification as numbered steps. `callshot verify` and `callshot audit` share the first eight."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from app.core.errors import CallshotError
from app.evidence import layout
from app.evidence.archive import open_bundle
from app.evidence.files import Evidence
from app.evidence.objects import unpacked
from app.evidence.record import Json
from app.evidence.steps.artefacts import check_artefacts
from app.evidence.steps.chain import check_chain
from app.evidence.steps.commits import check_commits
from app.evidence.steps.contents import check_contents
from app.evidence.steps.order import check_order
from app.evidence.steps.plans import check_plans
from app.evidence.steps.signatures import Trust, check_signatures, fingerprint, signer
from app.evidence.steps.trials import check_trials
from app.evidence.steps.verdicts import check_verdicts
from app.git.repository import Repository

Steps = Mapping[str, Callable[[], str]]
OpenRepository = Callable[[], AbstractContextManager[Repository]]

# What reading JSON of the wrong shape raises. A step that cannot read its evidence has failed.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def verify_bundle(path: Path, trust: Trust) -> Json:
    with open_bundle(path) as bundle:
        evidence = bundle.evidence
        return verify(
            evidence,
            lambda: unpacked(evidence.record, bundle.stream(layout.GIT_PACK)),
            trust,
            {"Report and contents": lambda: check_contents(bundle)},
        )


def verify(evidence: Evidence, git: OpenRepository, trust: Trust, last: Steps) -> Json:
    def commits() -> str:
        with git() as repository:
            return check_commits(evidence, repository)

    steps = _until_one_fails(
        {
            "Signatures": lambda: check_signatures(evidence, trust),
            "Ledger chain": lambda: check_chain(evidence, trust),
            "Document hash": lambda: check_plans(evidence),
            "Ancestry and frozen paths": commits,
            "Freeze before first trial": lambda: check_order(evidence),
            "Registered trials": lambda: check_trials(evidence),
            "Artefact hashes": lambda: check_artefacts(evidence),
            "Verdict recomputed": lambda: check_verdicts(evidence),
            **last,
        }
    )
    holds = all(step["holds"] for step in steps)
    return {"holds": holds, **(_established(evidence, trust) if holds else {}), "steps": steps}


def _until_one_fails(steps: Steps) -> list[Json]:
    """Each step relies on those before it, so the ones after a failure get `holds: None`."""
    findings: list[Json] = []
    for number, (name, step) in enumerate(steps.items(), 1):
        holds, detail = None, "Not checked."
        if all(finding["holds"] for finding in findings):
            try:
                holds, detail = True, step()
            except CallshotError as flaw:
                holds, detail = False, flaw.detail
            except MALFORMED as error:
                holds, detail = False, f"The evidence is malformed: {error!r:.200}."
        findings.append({"step": number, "name": name, "holds": holds, "detail": detail})
    return findings


def _established(evidence: Evidence, trust: Trust) -> Json:
    run = evidence.record.confirmatory
    decided = run.verdict.data if run and run.verdict else {"status": "pending", "verdict": None}
    return {
        "study": evidence.record.study,
        "status": decided["status"],
        "verdict": decided["verdict"],
        "self_reported": bool(run and run.accepted.data["external"]),
        "signer": fingerprint(signer(evidence)),
        "signer_confirmed": trust.confirms_signer,
    }
