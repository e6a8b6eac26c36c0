"""Each verdict, worked out again from the plan and the results."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any

from app.core.replication import compare
from app.core.rules import ENGINE_VERSION, Used, check_rules, evaluate
from app.evidence import layout
from app.evidence.files import Evidence, Flaw
from app.evidence.record import Entry, Json, RunRecord
from app.evidence.wording import counted

# Logarithms and the tails of distributions may differ in their last digits between machines.
_TOLERANCE = 1e-9
# Where two of them nearly cancel, those last digits are all that is left.
_NOISE = 1e-14
# Explanations round to seven digits, and such a difference can tip the last of them.
_ROUNDED_TOLERANCE = 2e-6
_DECIMAL = re.compile(r"(\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+)")


def check_verdicts(evidence: Evidence) -> str:
    record = evidence.record
    for run, entry in record.decided:
        name = layout.verdict(run.id)
        if hashlib.sha256(evidence.read(name)).hexdigest() != entry.data["verdict_sha256"]:
            raise Flaw(f"{name} was edited after entry {entry.seq} recorded its hash.")
        stored = evidence.json(name)
        if stored["engine"] != ENGINE_VERSION:
            raise Flaw(f"{name} comes from engine {stored['engine']}. It needs a newer Callshot.")
        _require_same(name, "the plan and the results give", _recomputed(evidence, run), stored)
        _require_same(name, "the ledger has", _recorded(evidence, run, entry), stored)
        _require_disclosures(evidence, run, entry, stored)
    first = record.confirmatory
    if first is None or first.verdict is None:
        return "There is no verdict yet."
    stored, replications = evidence.json(layout.verdict(first.id)), len(record.decided) - 1
    return (
        f"{stored['verdict'] or stored['status'].capitalize()}, as recorded, from "
        f"{counted(len(stored['claims']), 'claim')} and {counted(len(stored['checks']), 'check')}."
        + f" Likewise for {counted(replications, 'replication')}."
        * bool(replications)
    )


def _recomputed(evidence: Evidence, run: RunRecord) -> Json:
    contract = evidence.required_contract(layout.plan(run.version))
    used = {
        alias: Used(
            evidence.required_contract(layout.used_plan(study)),
            evidence.metrics(layout.used_results(study)),
        )
        for alias, study in contract.uses.items()
    }
    # Also bounds the work that a stranger's contract can ask for.
    check_rules(contract, {alias: other.contract for alias, other in used.items()})
    metrics = evidence.metrics(layout.results(run.id))
    verdict = evaluate(contract, metrics, used)
    first = evidence.record.confirmatory
    if first and first is not run:
        original = evidence.json(layout.verdict(first.id))
        before = evidence.metrics(layout.results(first.id))
        verdict["comparison"] = compare(contract.registered, original, before, verdict, metrics)
    return {"comparison": None} | verdict


def _recorded(evidence: Evidence, run: RunRecord, entry: Entry) -> Json:
    record, grid = evidence.record, evidence.grid(run)
    plan = record.versions[run.version].data
    ends = {ended.data["attempt"]: ended.data for ended in run.events["attempt_ended"]}
    attempts = []
    for started in sorted(run.events["attempt_started"], key=lambda e: e.data["attempt"]):
        ended = ends[started.data["attempt"]]
        attempts.append(
            {"id": ended["attempt"], "host": started.actor}
            | {name: ended[name] for name in ("outcome", "detail", "environment")}
            | {"trial": None if ended["trial"] is None else grid[ended["trial"]].params}
        )
    return {
        **{name: entry.data[name] for name in ("run", "status", "verdict", "results_sha256")},
        **{name: plan[name] for name in ("path", "version", "sha256", "has_text_below", "uses")},
        "study": record.study,
        "kind": run.kind,
        "self_reported": run.accepted.data["external"],
        "freeze_commit": plan["commit"],
        "source_commit": run.commit,
        "progress": {"done": len(grid), "total": len(grid)},
        "attempts": attempts,
        "amendments": [
            {name: version.data[name] for name in ("version", "commit", "reason")}
            for version in record.of_kind("amended")
        ],
        "abandoned": [_summary(other) for other in record.runs.values() if other.is_abandoned],
    }


def _require_disclosures(evidence: Evidence, run: RunRecord, entry: Entry, stored: Json) -> None:
    if entry.data["source_commit"] != run.commit:
        raise Flaw(f"Entry {entry.seq} names another source commit than run {run.id} was given.")
    # A pilot that was accepted while the rules were being applied may or may not be listed.
    last_result = run.events["results"][-1].seq
    listed = {pilot["id"] for pilot in stored["pilots"]}
    pilots = [
        _summary(other)
        for other in evidence.record.runs.values()
        if other.kind == "pilot" and (other.accepted.seq < last_result or other.id in listed)
    ]
    _require_same(layout.verdict(run.id), "the ledger has", {"pilots": pilots}, stored)


def _summary(run: RunRecord) -> Json:
    return {"id": run.id, "commit": run.commit, "progress": {"total": run.accepted.data["trials"]}}


def _require_same(name: str, source: str, expected: Json, stored: Json) -> None:
    for place, ours, theirs in _differences(expected, stored, ""):
        raise Flaw(f"{name} has {theirs!r:.200} as {place}, but {source} {ours!r:.200}.")


def _differences(ours: Any, theirs: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    """Where `theirs` departs from `ours`. It may have more fields, but no more rules or values."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        is_closed = place.startswith(("claims", "checks", "flags", "estimates", "notes"))
        for key in ours | theirs if is_closed else ours:
            yield from _differences(ours.get(key), theirs.get(key), f"{place}.{key}".lstrip("."))
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    elif ours != theirs and not _is_close(ours, theirs, place):
        yield place, ours, theirs


def _is_close(ours: Any, theirs: Any, place: str) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=_NOISE)
    if not (place.endswith(".because") and isinstance(ours, str) and isinstance(theirs, str)):
        return False
    mine, other = _DECIMAL.split(ours), _DECIMAL.split(theirs)
    return mine[::2] == other[::2] and all(
        math.isclose(float(a), float(b), rel_tol=_ROUNDED_TOLERANCE, abs_tol=_NOISE)
        for a, b in zip(mine[1::2], other[1::2], strict=True)
    )
