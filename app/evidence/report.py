"""The files of a bundle that are made for reading, and derived from the others alone."""

import html
from collections.abc import Iterator

from markdown_it import MarkdownIt

from app.core.document import read_document
from app.evidence import layout
from app.evidence.crate import crate
from app.evidence.files import Evidence
from app.evidence.record import Record
from app.evidence.result import result_section
from app.evidence.result.markdown import bullets, code, joined, table, text
from app.evidence.result.provenance import incidents
from app.evidence.wording import moment

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: auto; padding: 1rem }}
table {{ border-collapse: collapse; display: block; overflow-x: auto; margin: 1rem 0 }}
th, td {{ border-bottom: 1px solid #8884; padding: .25rem .75rem; text-align: left }}
td {{ font-variant-numeric: tabular-nums }}
code {{ font-size: .875em; overflow-wrap: break-word }}
blockquote {{ border-left: 3px solid #8888; margin: 1rem 0; padding-left: 1rem }}
</style>
{body}</html>
"""


def derived_files(evidence: Evidence, artefacts_below: int) -> dict[str, bytes]:
    record = evidence.record
    title = read_document(evidence.read(layout.plan(max(record.versions)))).title or record.study
    outcome = _outcome(record)
    report = joined(_blocks(evidence, title, outcome, artefacts_below))
    page = _PAGE.format(title=html.escape(title), body=MarkdownIt("js-default").render(report))
    return {
        layout.REPORT_PAGE: page.encode(),
        layout.REPORT: report.encode(),
        layout.CRATE: crate(record, title, outcome, artefacts_below),
    }


def _outcome(record: Record) -> str:
    run = record.confirmatory
    if run is None or run.verdict is None:
        return "It has no verdict yet."
    if run.verdict.data["status"] == "void":
        return "It is void, because a check failed."
    outcome = run.verdict.data["verdict"]
    return f"Its verdict is {outcome}." if outcome else "It is decided, claim by claim."


def _blocks(evidence: Evidence, title: str, outcome: str, artefacts_below: int) -> Iterator[str]:
    record = evidence.record
    yield f"# {text(title)}"
    yield (
        f"The record of the preregistered study {code(record.study)}, up to "
        f"{moment(record.entries[-1].at)}. {text(outcome)} `callshot verify` checks this bundle "
        "offline, and this report with it."
    )
    yield table(
        ["Plan", "Frozen", "Commit", "Reason"],
        (
            [
                f"[version {number}]({layout.plan(number)})",
                moment(version.at),
                code(version.data["commit"][:12]),
                text(version.data["reason"] or "The freeze"),
            ]
            for number, version in record.versions.items()
        ),
    )
    yield table(
        ["Results", "Kind", "Plan", "Accepted", "Commit", "Trials"],
        (
            [
                f"[run {run.id}]({layout.results(run.id)})",
                text(run.kind) + ", abandoned" * run.is_abandoned,
                f"version {run.version}",
                moment(run.accepted.at),
                code(run.commit[:12]),
                f"{len(run.positions):,} of {run.accepted.data['trials']:,}",
            ]
            for run in record.runs.values()
        ),
    )
    if everything := record.artefacts():
        yield (
            f"Distinct artefacts in this bundle: {len(record.artefacts(artefacts_below)):,} of "
            f"{len(everything):,}. The ledger has the hash of each."
        )
    for run, verdict in record.decided:
        yield result_section(evidence, run, verdict).rstrip()
    told = record.decided[-1][1].seq if record.decided else 0
    if untold := list(incidents(record.entries[told:])):
        yield "## Since the last verdict" if told else "## History"
        yield bullets(untold)
