"""A study's hash-chained history, and the receipts that vouch for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.errors import CallshotError
from app.core.ledger import entry_line, sha256
from app.core.receipts import statement
from app.services.access import Caller, lock_study
from app.services.backend import Backend
from app.store.tables import LedgerEntry, Study, Version, now

SERVICE = "callshot"  # the actor of what nobody asked for, such as a verdict


def append(session: Session, study: Study, kind: str, actor: str, /, **data: Any) -> None:
    """The study must be locked, in the transaction that makes the change."""
    seq = study.ledger_length + 1
    line = entry_line(study.slug, seq, study.ledger_head, now(), kind, actor, data)
    session.add(LedgerEntry(study_id=study.id, seq=seq, kind=kind, line=line))
    study.ledger_length, study.ledger_head = seq, sha256(line)


@contextmanager
def recording_refusals(
    backend: Backend, caller: Caller, slug: str, action: str, commit: str
) -> Iterator[None]:
    """A refusal rolls its own transaction back, so it is recorded in a new one."""
    try:
        yield
    except CallshotError as error:
        if error.status == 409:
            facts = {"action": action, "commit": commit, "code": error.code, "detail": error.detail}
            with backend.database.write() as session:
                append(session, lock_study(session, slug), "refused", caller.name, **facts)
        raise


def receipt(
    backend: Backend, study: Study, version: Version, event: str, **facts: Any
) -> dict[str, Any]:
    """Signs the ledger's present head, with the plan that it belongs to."""
    predicate = {
        "event": event,
        "study": study.slug,
        "version": version.number,
        "freeze_commit": version.commit,
        "ledger": {"seq": study.ledger_length, "head": study.ledger_head},
        "at": now(),
        **facts,
    }
    return backend.key.sign(statement(study.path, version.sha256, predicate))


def page(session: Session, study: Study, after: int, limit: int) -> dict[str, Any]:
    lines = session.scalars(
        select(LedgerEntry.line)
        .where(LedgerEntry.study_id == study.id, LedgerEntry.seq > after)
        .order_by(LedgerEntry.seq)
        .limit(limit)
    )
    items = [{**orjson.loads(line), "hash": sha256(line)} for line in lines]
    more = items and items[-1]["seq"] < study.ledger_length
    return {"items": items, "next": items[-1]["seq"] if more else None, "head": study.ledger_head}
