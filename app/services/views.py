"""Studies and runs as the API and the dashboard show them."""

import difflib
from typing import Any

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from app.services import history, plans, workers
from app.services.access import Caller, require_role
from app.services.backend import Backend
from app.store.tables import Run, Study, Verdict, Version


def has_published(session: Session) -> bool:
    return session.scalar(select(Study.id).where(Study.published).limit(1)) is not None


def study_page(
    session: Session, caller: Caller, search: str, after: int, limit: int
) -> dict[str, Any]:
    """Newest first. `after` counts the studies to skip."""
    conditions: list[ColumnElement[bool]] = []
    if not caller.reads_everything:
        if not has_published(session):
            require_role(caller, "reader", "researcher")
        conditions.append(Study.published.is_(True))
    for word in search.split():
        columns = (Study.slug, Study.title, Study.path)
        conditions.append(or_(*(column.icontains(word, autoescape=True) for column in columns)))
    total = session.scalar(select(func.count()).select_from(Study).where(*conditions)) or 0
    query = history.with_outcomes().where(*conditions).order_by(Study.id.desc())
    return {
        "items": [_summary(*row) for row in session.execute(query.offset(after).limit(limit))],
        "next": after + limit if after + limit < total else None,
        "total": total,
    }


def study(session: Session, study: Study) -> dict[str, Any]:
    versions = plans.all_versions(session, study)
    runs = session.scalars(select(Run).where(Run.study_id == study.id).order_by(Run.id))
    return {
        **_summary(*session.execute(history.with_outcomes().where(Study.id == study.id)).one()),
        "repository": study.repository.name,
        "owners": study.owners,
        **version(versions[-1], None),
        "has_text_below": any(each.has_text_below for each in versions),
        "versions": list(map(version, versions, [None, *versions])),
        "runs": [history.run_summary(run) for run in runs],
        "linked": history.linked(session, study),
    }


def version(version: Version, previous: Version | None) -> dict[str, Any]:
    contract = plans.contract_of(version)
    view = {
        "version": version.number,
        "commit": version.commit,
        "sha256": version.sha256,
        "frozen_at": version.created_at,
        "frozen_paths": version.entries,
        "has_text_below": version.has_text_below,
        "trials": len(contract.registered) if contract else None,
        "external": contract is None or contract.external,
        "uses": version.uses,
        "supersedes": version.supersedes,
        "receipt": version.receipt,
    }
    if previous:
        view |= {
            "reason": version.reason,
            "changed": version.changed,
            "diff": _diff(previous, version),
        }
    return view


def run(backend: Backend, session: Session, run: Run, *, attempts: bool = True) -> dict[str, Any]:
    verdict = session.execute(
        select(Verdict.status, Verdict.outcome).where(Verdict.run_id == run.id)
    ).first()
    status, outcome = verdict or ("complete" if run.state == "complete" else None, None)
    view = {
        **history.run_summary(run),
        "study": run.study.slug,
        "version": run.version.number,
        "status": history.status_of(run, status),
        "verdict": outcome,
        "note": workers.run_note(backend, session, run),
        "limits": run.limits,
        "changed": run.changed,
    }
    return {**view, "attempts": history.attempts(session, run)} if attempts else view


def _summary(
    study: Study, run: Run | None, status: str | None, outcome: str | None
) -> dict[str, Any]:
    return {
        "slug": study.slug,
        "title": study.title,
        "path": study.path,
        "published": study.published,
        "created_at": study.created_at,
        "status": history.status_of(run, status),
        "verdict": outcome,
        "run": run.id if run else None,
        "progress": {"done": run.done, "total": run.total} if run else None,
        "self_reported": bool(run and run.external),
    }


def _diff(old: Version, new: Version) -> str:
    before, after = (plans.document_of(each).text.splitlines() for each in (old, new))
    names = f"version {old.number}", f"version {new.number}"
    return "\n".join(difflib.unified_diff(before, after, *names, lineterm=""))
