"""A verdict as plain text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from app.core.metrics import label
from app.core.rules.explain import show

Entry = Mapping[str, Any]


def verdict_text(verdict: Mapping[str, Any]) -> str:
    """Failed checks come first, then each rule with its numbers and its agreed wording."""
    checks = verdict["checks"]
    sections = {
        "Failed checks": [line for each in checks if not each["holds"] for line in _check(each)],
        "Claims": [line for claim in verdict["claims"] for line in _claim(claim)],
        "Checks that hold": list(_held([check for check in checks if check["holds"]])),
        "Flags": list(_reports(verdict, "flag")),
        "Estimates": list(_reports(verdict, "estimate")),
    }
    lines = [_headline(verdict)]
    for title, body in sections.items():
        if body:
            lines += ["", title, *(f"  {line}" for line in body)]
    # Wording comes from the document, and must not drive the reader's terminal.
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", line) for line in lines)


def _headline(verdict: Mapping[str, Any]) -> str:
    if verdict["status"] == "void":
        return "Verdict: VOID (a check failed, so the claims do not count)"
    return f"Verdict: {verdict['verdict']}" if verdict["verdict"] else "Decided, claim by claim"


def _claim(claim: Entry) -> Iterator[str]:
    yield f"{_name(claim)}: {claim['outcome']}"
    if "says" in claim:
        yield f'  "{claim["says"]}"'
    for rule in claim["tried"]:
        yield f"  {rule['outcome']} if {rule['rule']}"
        yield f"    {show(rule['holds'])}: {rule['because']}"
    if values := claim["values"]:
        yield "  with " + ", ".join(f"{name} = {show(value)}" for name, value in values.items())


def _check(check: Entry) -> Iterator[str]:
    failure = "FAILED, which voids the run" if check["on_fail"] == "void" else "FAILED (a warning)"
    yield f"{_name(check)}: {'holds' if check['holds'] else failure}"
    yield from _reasons(check)


def _held(checks: list[Entry]) -> Iterator[str]:
    """A check that holds in many cells takes one entry."""
    cells: dict[str, list[Entry]] = {}
    for check in checks:
        cells.setdefault(check["name"], []).append(check)
    for name, entries in cells.items():
        if len(entries) == 1:
            yield from _check(entries[0])
        else:
            yield from [f"{name}: holds in {len(entries)} cells", f"  {entries[0]['rule']}"]


def _reports(verdict: Mapping[str, Any], kind: str) -> Iterator[str]:
    notes = {_name(note): note for note in verdict["notes"] if note["kind"] == kind}
    for name, value in verdict[f"{kind}s"].items():
        has_cells = isinstance(value, list) and any("cell" in v for v in value if type(v) is dict)
        cells = value if has_cells else [{"cell": {}, "value": value}]
        titles = [_name({"name": name, **cell}) for cell in cells]
        if all(cell["value"] is None for cell in cells):
            yield f"{name}: undefined ({notes[titles[0]]['because']})"
            continue
        previous: list[str] = []
        for title, cell in zip(titles, cells, strict=True):
            yield f"{title}: {show(cell['value'])}"
            reasons = list(_reasons(notes.get(title, {})))
            if reasons != previous:
                yield from reasons
            previous = reasons


def _reasons(entry: Entry) -> Iterator[str]:
    if "says" in entry:
        yield f'  "{entry["says"]}"'
    if "because" in entry:
        yield from [f"  {entry['rule']}", f"    {entry['because']}"]


def _name(entry: Entry) -> str:
    return f"{entry['name']} [{label(entry['cell'])}]" if entry["cell"] else str(entry["name"])
