"""The steps of `callshot verify`, on the live database, mirrors and artefact store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, zip_longest
from operator import itemgetter
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.exc import DBAPIError, NoResultFound
from sqlalchemy.orm import Session

from app.core.errors import CallshotError
from app.core.metrics import MAX_EXACT_INTEGER
from app.evidence import layout
from app.evidence.files import Evidence, Flaw
from app.evidence.record import Json, Record, RunRecord
from app.evidence.steps.order import stand_ins
from app.evidence.steps.signatures import Trust
from app.evidence.verify import MALFORMED, verify
from app.services import export, plans
from app.services.access import find_study
from app.services.backend import Backend
from app.store.tables import Artefact, Attempt, LedgerEntry, Result, Run, Study, Verdict, Version

_VERSION_FACTS = (
    "commit", "sha256", "entries", "has_text_below", "uses", "supersedes", "reason", "changed",
)  # fmt: skip
Rows = Iterable[Sequence[Any]]
Comparison = tuple[Select[*tuple[Any, ...]], Rows]
"""A query, and the rows that the ledger expects of it."""


def audit(backend: Backend, slugs: Sequence[str], trust: Trust) -> Iterator[Json]:
    """Checks the named studies, or all. It only reads, so the service may keep running."""
    _require_installation(backend)
    try:
        with backend.database.read() as session:
            known = session.scalars(select(Study.slug).order_by(Study.id)).all()
    except DBAPIError as error:
        raise CallshotError(
            "unavailable",
            f"Cannot read the database: {error.orig}. Check CALLSHOT_DATABASE_URL.",
        ) from None
    if unknown := [slug for slug in slugs if slug not in known]:
        raise CallshotError("not_found", f"There is no study {unknown[0]!r}.")
    # A study that was deleted whole leaves no trace, except in the receipts that others hold.
    vouched = [receipt.facts["study"] for receipt in trust.receipts]
    for slug in dict.fromkeys([*(slugs or known), *vouched]):
        own = tuple(receipt for receipt in trust.receipts if receipt.facts["study"] == slug)
        try:
            findings = _audit_study(backend, slug, replace(trust, receipts=own))
        except (Flaw, NoResultFound, *MALFORMED) as error:
            detail = f"The study's rows cannot be read: {error}"
            step = {"step": 0, "name": "Database", "holds": False, "detail": detail}
            findings = {"holds": False, "steps": [step]}
        yield {"study": slug} | findings


def _require_installation(backend: Backend) -> None:
    try:
        _ = backend.key.public_pem
    except OSError as error:
        raise CallshotError(
            "not_found",
            f"Cannot read the signing key in {backend.settings.home}: {error.strerror}. "
            "Run `callshot audit` where the service runs, with its user and CALLSHOT_* settings.",
        ) from None


def _audit_study(backend: Backend, slug: str, trust: Trust) -> Json:
    with backend.database.read() as session:
        study = find_study(session, slug)
        if study is None:
            raise Flaw("you hold a receipt for it, but it is not in the database.")
        files = export.stored_files(backend, session, study)
        version = plans.current_version(session, study)
        files[layout.SEAL] = export.seal(backend, study, version, MAX_EXACT_INTEGER)
        evidence = Evidence(files, backend.blobs.read)
        mirror = backend.mirror(study.repository).repository
        tables = {"Tables match the ledger": lambda: _check_tables(session, study, evidence.record)}
        return verify(evidence, lambda: nullcontext(mirror), trust, tables)


def _check_tables(session: Session, study: Study, record: Record) -> str:
    """The API and the dashboard answer from these columns, which repeat what the ledger says."""
    compared = 0
    for query, rows in chain(_study_tables(study, record), *map(_run_tables, record.runs.values())):
        stored = sorted(map(tuple, session.connection().execute(query)), key=itemgetter(0))
        expected = sorted(map(tuple, rows), key=itemgetter(0))
        for found, recorded in zip_longest(stored, expected, fillvalue="nothing"):
            if found != recorded:
                table = query.column_descriptions[0]["entity"].__tablename__
                raise Flaw(
                    f"The table {table} has {found!s:.300} where the ledger has {recorded!s:.300}."
                )
        compared += len(stored)
    return f"{compared:,} rows say what the ledger says."


def _study_tables(study: Study, record: Record) -> Iterator[Comparison]:
    first = record.entries[0]
    access = {"owners": [first.actor], "published": False}
    for entry in record.of_kind("access_changed"):
        access |= entry.data
    yield (
        select(Study.slug, Study.path, Study.owners, Study.published).filter_by(id=study.id),
        [(record.study, first.data["path"], access["owners"], access["published"])],
    )
    yield (
        select(LedgerEntry.seq, LedgerEntry.kind).filter_by(study_id=study.id),
        [(entry.seq, entry.kind) for entry in record.entries],
    )
    columns = [getattr(Version, name) for name in _VERSION_FACTS]
    yield (
        select(Version.number, *columns).filter_by(study_id=study.id),
        [(n, *(v.data[name] for name in _VERSION_FACTS)) for n, v in record.versions.items()],
    )
    columns = [Run.id, Run.kind, Run.commit, Run.external, Run.changed, Run.total, Run.done]
    ending = [Run.state == "abandoned", (Run.state == "complete") & (Run.kind != "pilot")]
    yield (
        select(*columns, Version.number, *ending).join(Run.version).where(Run.study_id == study.id),
        map(_run_row, record.runs.values()),
    )


def _run_row(run: RunRecord) -> Sequence[Any]:
    stated = [run.accepted.data[name] for name in ("external", "changed", "trials")]
    ending = [run.is_abandoned, run.verdict is not None]
    return [run.id, run.kind, run.commit, *stated, len(run.positions), run.version, *ending]


def _run_tables(run: RunRecord) -> Iterator[Comparison]:
    def rows(kind: str, *names: str) -> Rows:
        return [[entry.data[name] for name in names] for entry in run.events[kind]]

    nulls = {entry.seq for entry in stand_ins(run)}
    yield (
        select(Result.position, Result.attempt_id, Result.crashed).filter_by(run_id=run.id),
        (
            (position, batch.data["attempt"], batch.seq in nulls)
            for batch in run.events["results"]
            for position in batch.data["trials"]
        ),
    )
    yield (
        select(Attempt.id, Attempt.host).filter_by(run_id=run.id),
        [(entry.data["attempt"], entry.actor) for entry in run.events["attempt_started"]],
    )
    ends = select(
        Attempt.id, Attempt.outcome, Attempt.detail, Attempt.position, Attempt.environment
    )
    yield (
        ends.where(Attempt.run_id == run.id, Attempt.outcome.is_not(None)),
        rows("attempt_ended", "attempt", "outcome", "detail", "trial", "environment"),
    )
    files = select(Artefact.name, Artefact.attempt_id, Artefact.sha256, Artefact.size)
    yield (
        files.filter_by(run_id=run.id).order_by(Artefact.id),
        rows("artefact", "name", "attempt", "sha256", "size"),
    )
    yield (
        select(Verdict.status, Verdict.outcome, Verdict.results_sha256).filter_by(run_id=run.id),
        rows("verdict", "status", "verdict", "results_sha256"),
    )
