"""What stands behind a verdict: attempts, pilots, amendments, empty runs and linked studies."""

from typing import Any

from sqlalchemy import Select, and_, or_, select
from sqlalchemy.orm import Session

from app.services import plans
from app.store.tables import Attempt, Run, Study, Verdict, Version

MAX_LINKS = 200


def status_of(run: Run | None, verdict_status: str | None) -> str:
    stopped = run is not None and run.state in ("stopped", "abandoned")
    return verdict_status or ("incomplete" if stopped else "pending")


def attempts(session: Session, run: Run) -> list[dict[str, Any]]:
    query = select(
        Attempt.id, Attempt.job_id.label("job"), Attempt.host, Attempt.started_at, Attempt.ended_at,
        Attempt.outcome, Attempt.detail, Attempt.position.label("trial"), Attempt.environment,
    ).where(Attempt.run_id == run.id).order_by(Attempt.id)  # fmt: skip
    rows = [dict(row) for row in session.connection().execute(query).mappings()]
    for row in rows:
        row["outcome"] = row["outcome"] or "running"
        if row["trial"] is not None:
            row["trial"] = plans.grid_of(run)[row["trial"]].params
    return rows


def before(session: Session, study: Study) -> dict[str, Any]:
    """Everything that could have informed the plan, for a verdict to disclose."""
    runs = session.scalars(select(Run).where(Run.study_id == study.id).order_by(Run.id)).all()
    return {
        "amendments": [
            {"version": v.number, "commit": v.commit, "reason": v.reason, "at": v.created_at}
            for v in plans.all_versions(session, study)[1:]
        ],
        "pilots": [run_summary(run) for run in runs if run.kind == "pilot"],
        "abandoned": [run_summary(run) for run in runs if run.state == "abandoned"],
        # A study frozen later but already run could have informed this one too.
        "linked": [link for link in linked(session, study) if link["earlier"] or link["run"]],
    }


def run_summary(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "kind": run.kind,
        "state": run.state,
        "commit": run.commit,
        "self_reported": run.external,
        "progress": {"done": run.done, "total": run.total},
        "stop_reason": run.stop_reason,
        "created_at": run.created_at,
        "ended_at": run.ended_at,
    }


def with_outcomes() -> Select[Study, Run, str, str | None]:
    """Studies, each with its confirmatory run and that run's status and outcome, or nulls."""
    counts = and_(Run.study_id == Study.id, Run.kind == "confirmatory", Run.state != "abandoned")
    return (
        select(Study, Run, Verdict.status, Verdict.outcome)
        .outerjoin(Run, counts)
        .outerjoin(Verdict, Verdict.run_id == Run.id)
    )


def linked(session: Session, study: Study) -> list[dict[str, Any]]:
    """Studies that look like another try at the same question, whether or not they say so."""
    versions = plans.all_versions(session, study)
    neighbour = Study.repository_id == study.repository_id
    ties = {
        "superseded": Study.slug.in_({v.supersedes for v in versions if v.supersedes}),
        "supersedes this": Study.id.in_(
            select(Version.study_id).where(Version.supersedes == study.slug)
        ),
        "same document path": and_(neighbour, Study.path == study.path),
        "same frozen text": and_(neighbour, Study.id.in_(_sharing("sha256", versions))),
        "same entry point": and_(neighbour, Study.id.in_(_sharing("entry_point", versions))),
    }
    rows = session.execute(
        with_outcomes()
        .add_columns(*ties.values())
        .where(Study.id != study.id, or_(*ties.values()))
        .order_by(Study.id.desc())
        .limit(MAX_LINKS)
    )
    return [
        {
            "study": other.slug,
            "because": [tie for tie, holds in zip(ties, held, strict=True) if holds],
            "earlier": other.id < study.id,
            "run": run.id if run else None,
            "status": status_of(run, status),
            "verdict": outcome,
        }
        for other, run, status, outcome, *held in reversed(rows.all())
    ]


def _sharing(column: str, versions: list[Version]) -> Select[int]:
    values = {getattr(version, column) for version in versions} - {None}
    return select(Version.study_id).where(getattr(Version, column).in_(values))
