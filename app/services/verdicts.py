"""Applying the contract to a complete run, once, and reading the verdict back."""

from typing import Any

import orjson
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.core.errors import CallshotError
from app.core.ledger import results_digest, sha256
from app.core.metrics import Metrics
from app.core.replication import compare
from app.core.rules import ENGINE_VERSION, Used, evaluate
from app.services import history, ledger, plans, trials, workers
from app.services.access import lock_run
from app.services.backend import Backend
from app.store.tables import Result, Run, Study, Verdict, Version, now


def decide(backend: Backend, run_id: int) -> None:
    """Writes an owed verdict. The rules run outside the write lock, since they may take seconds."""
    backend.deciding.add(run_id)
    try:
        _decide(backend, run_id)
    finally:
        backend.deciding.discard(run_id)


def _decide(backend: Backend, run_id: int) -> None:
    with backend.database.read() as session:
        run = session.get_one(Run, run_id)
        if run.state != "deciding":
            return
        body = _judge(session, run)
    text = orjson.dumps(body, option=orjson.OPT_UTC_Z).decode()
    with backend.database.write() as session:
        run = lock_run(session, run_id)
        if run.state != "deciding":
            return
        run.state = "complete"
        facts = {
            "run": run.id,
            "source_commit": run.commit,
            "status": body["status"],
            "verdict": body["verdict"],
            "results_sha256": body["results_sha256"],
            "verdict_sha256": sha256(text),
        }
        ledger.append(session, run.study, "verdict", ledger.SERVICE, **facts)
        session.add(
            Verdict(
                run_id=run.id,
                status=body["status"],
                outcome=body["verdict"],
                results_sha256=body["results_sha256"],
                body=text,
                receipt=ledger.receipt(backend, run.study, run.version, "verdict", **facts),
            )
        )


def of_study(backend: Backend, session: Session, study: Study) -> dict[str, Any]:
    if run := plans.confirmatory_run(session, study):
        return of_run(backend, session, run)
    version = plans.current_version(session, study)
    total = len(plans.required_contract(version).registered)
    return {
        **_undecided("pending", 0, total),
        **_provenance(session, study, version, None),
        "note": f"There is no confirmatory run yet. Start it with `callshot run {study.slug}`.",
    }


def of_run(backend: Backend, session: Session, run: Run) -> dict[str, Any]:
    if verdict := session.get(Verdict, run.id):
        return {**orjson.loads(verdict.body), "receipt": verdict.receipt}
    plans.required_contract(run.version)
    if run.kind == "pilot":
        raise CallshotError(
            "not_decided",
            f"Run {run.id} is a pilot, and pilots get no verdict. Its trials have its results.",
        )
    return {
        **_undecided(history.status_of(run, None), run.done, run.total),
        **_provenance(session, run.study, run.version, run),
        "note": workers.run_note(backend, session, run),
    }


def _undecided(status: str, done: int, total: int) -> dict[str, Any]:
    """No partial numbers: nothing is computed until every trial is in."""
    return {
        "status": status,
        "verdict": None,
        "progress": {"done": done, "total": total},
        "claims": [],
        "checks": [],
        "flags": {},
        "estimates": {},
        "engine": ENGINE_VERSION,
    }


def _judge(session: Session, run: Run) -> dict[str, Any]:
    used = {}
    for alias, pin in run.version.uses.items():
        other = session.get_one(Run, pin["run"])
        used[alias] = Used(plans.required_contract(other.version), _metrics(session, other))
    cpu = session.scalar(select(func.sum(Result.cpu_seconds)).where(Result.run_id == run.id))
    body = {
        **_undecided("pending", run.done, run.total),
        **evaluate(plans.required_contract(run.version), _metrics(session, run), used),
        **_provenance(session, run.study, run.version, run),
        "results_sha256": results_digest(trials.result_lines(session, run.id)),
        "cpu_seconds": cpu,
        "decided_at": now(),
    }
    first = plans.confirmatory_run(session, run.study)
    if first and run.kind == "replication":
        original = orjson.loads(session.get_one(Verdict, first.id).body)
        body["comparison"] = compare(
            plans.grid_of(run), original, _metrics(session, first), body, _metrics(session, run)
        )
    return body


def _metrics(session: Session, run: Run) -> list[Metrics]:
    return [row["metrics"] for row in trials.table(session, run)]


def _provenance(
    session: Session, study: Study, version: Version, run: Run | None
) -> dict[str, Any]:
    return {
        "study": study.slug,
        "run": run.id if run else None,
        "kind": run.kind if run else "confirmatory",
        "self_reported": plans.required_contract(version).external,
        "path": study.path,
        "version": version.number,
        "sha256": version.sha256,
        "freeze_commit": version.commit,
        "frozen_at": version.created_at,
        # An amendment that removes such text does not unsay it.
        "has_text_below": any(each.has_text_below for each in plans.all_versions(session, study)),
        "source_commit": run.commit if run else None,
        "submitted_at": run.created_at if run else None,
        "uses": version.uses,
        "attempts": history.attempts(session, run) if run else [],
        **history.before(session, study),
    }
