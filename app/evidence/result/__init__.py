"""The RESULT section: a verdict in Markdown, ready to append to its plan."""

from collections.abc import Iterator

from app.evidence import layout
from app.evidence.files import Evidence
from app.evidence.record import Entry, Json, RunRecord
from app.evidence.result import provenance, rules
from app.evidence.result.estimates import estimates
from app.evidence.result.markdown import joined, text
from app.evidence.result.measurements import measurements
from app.evidence.wording import counted, moment


def result_section(evidence: Evidence, run: RunRecord, decided: Entry) -> str:
    """Reads nothing that came after the verdict, so it is the same whenever it is asked for."""
    verdict = evidence.json(layout.verdict(run.id))
    contract = evidence.required_contract(layout.plan(run.version))
    sections = {
        "Failed checks": rules.failed_checks(verdict),
        "Claims": rules.claims(verdict),
        "Checks that hold": rules.held_checks(verdict),
        "Flags": rules.flags(verdict),
        "Measurements": measurements(contract, evidence.metrics(layout.results(run.id))),
        "Estimates": estimates(verdict),
        "Provenance": provenance.facts(evidence, run, decided, verdict),
    }
    blocks = list(_opening(run, decided, verdict))
    for title, section in sections.items():
        if body := list(filter(None, section)):
            blocks += [f"### {title}", *body]
    return joined(blocks)


def _opening(run: RunRecord, decided: Entry, verdict: Json) -> Iterator[str]:
    yield "## RESULT" if run.kind == "confirmatory" else f"## RESULT of replication run {run.id}"
    if verdict["status"] == "void":
        headline = "Verdict: VOID. A check failed, so the claims do not count."
    elif verdict["verdict"]:
        headline = f"Verdict: {text(verdict['verdict'])}."
    else:
        headline = "Decided, claim by claim."
    trials = counted(verdict["progress"]["total"], "registered trial")
    notes = [f"The frozen contract was applied to {trials} on {moment(decided.at)}."]
    if verdict["self_reported"]:
        notes.append("The results are self-reported: they were uploaded, and not run by Callshot.")
    if run.kind != "confirmatory":
        notes.append("A replication never replaces the study's verdict.")
    yield " ".join([f"**{headline}**", *notes])
