"""A service's verdict as plain text: the rules with their numbers, then where they came from."""

from collections.abc import Iterator, Mapping
from typing import Any

from app.core.metrics import label
from app.core.rules.text import verdict_text

_INTERRUPTIONS_SHOWN = 20


def summary_text(verdict: Mapping[str, Any]) -> str:
    progress = "{done:,} of {total:,} trials".format(**verdict["progress"])
    kind = "" if verdict["kind"] == "confirmatory" else f", {verdict['kind']}"
    source = ", self-reported" if verdict["self_reported"] else ""
    if verdict["status"] in ("decided", "void"):
        body = verdict_text(verdict)
    else:
        body = f"Status: {verdict['status']}. Rules are applied once every trial is in."
        body += f"\n{verdict['note']}" if verdict["note"] else ""
    facts = "\n".join(f"{name:<14}{fact}" for name, fact in provenance(verdict))
    return f"{verdict['study']} ({progress}{kind}{source})\n\n{body}\n\n{facts}\n"


def provenance(verdict: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Plan", f"{verdict['path']}, version {verdict['version']}"
    yield "SHA-256", verdict["sha256"]
    yield "Frozen at", verdict["freeze_commit"]
    if verdict["run"]:
        yield f"Run {verdict['run']} at", verdict["source_commit"]
    yield from disclosures(verdict)
    stopped = interruptions(verdict)
    yield from (("Interrupted", text) for text in stopped[:_INTERRUPTIONS_SHOWN])
    if len(stopped) > _INTERRUPTIONS_SHOWN:
        yield "Interrupted", f"{len(stopped) - _INTERRUPTIONS_SHOWN:,} more, listed in the JSON"


def disclosures(verdict: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What a reader should know of that came before this verdict."""
    if verdict["has_text_below"]:
        yield "Warning", "the document already had text below a RESULT heading when it was frozen"
    for pin in verdict["uses"].values():
        yield "Uses", f"{pin['study']}, run {pin['run']}"
    for each in verdict["amendments"]:
        yield "Amendment", f"version {each['version']} at {each['commit'][:12]}: {each['reason']}"
    for name, runs in (("Pilot", verdict["pilots"]), ("Abandoned", verdict["abandoned"])):
        for run in runs:
            progress = "{done:,} of {total:,} trials".format(**run["progress"])
            yield name, f"run {run['id']} at {run['commit'][:12]}, {progress}"
    for link in verdict["linked"]:
        outcome = link["verdict"] or link["status"]
        yield "Linked study", f"{link['study']} ({', '.join(link['because'])}): {outcome}"
    if compared := verdict.get("comparison"):
        outcomes = "the same" if compared["same_outcomes"] else "DIFFERENT"
        differing = ", ".join(f"{name} in {n:,}" for name, n in compared["differing"].items() if n)
        yield (
            "Replicates",
            f"run {compared['run']} with {outcomes} outcomes; {compared['identical']:,} of "
            f"{compared['trials']:,} trials identical"
            + (f" (differs: {differing})" if differing else ""),
        )


def interruptions(verdict: Mapping[str, Any]) -> list[str]:
    return [
        f"attempt {attempt['id']} on {attempt['host']}: {attempt['outcome']}"
        + (f" at {label(attempt['trial'])}" if attempt["trial"] else "")
        + (f". {attempt['detail']}" if attempt["detail"] else "")
        for attempt in verdict["attempts"]
        if attempt["outcome"] not in ("finished", "running")
    ]
