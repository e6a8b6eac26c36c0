"""What an attempt printed, and where it ran."""

from typing import Any

import orjson
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.core.errors import CallshotError
from app.store.tables import Attempt, Environment, LogChunk, Run


def attempt_of(session: Session, run: Run, attempt_id: int) -> Attempt:
    attempt = session.get(Attempt, attempt_id)
    if attempt is None or attempt.run_id != run.id:
        raise CallshotError("not_found", f"Run {run.id} has no attempt {attempt_id}.")
    return attempt


def read(session: Session, attempt: Attempt, offset: int = 0) -> str:
    """The log from character `offset` on."""
    chunks = session.execute(
        select(LogChunk.offset, LogChunk.text)
        .where(
            LogChunk.attempt_id == attempt.id, LogChunk.offset + func.length(LogChunk.text) > offset
        )
        .order_by(LogChunk.offset)
    )
    return "".join(text[max(offset - start, 0) :] for start, text in chunks)


def environment(session: Session, sha256: str | None) -> dict[str, Any] | None:
    return orjson.loads(session.get_one(Environment, sha256).body) if sha256 else None
