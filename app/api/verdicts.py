"""Verdicts, as JSON or as text, with an optional wait."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from app.api.common import Id, Stores, Who, accepts, json_reply
from app.api.waiting import Subject, Waiters
from app.core.summary import summary_text
from app.services import verdicts
from app.services.access import readable_run, readable_study

MAX_WAIT_SECONDS = 3600

router = APIRouter(tags=["Verdicts"], responses={200: {"content": {"text/plain": {}}}})

Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait while it is pending.")
]


@router.get("/studies/{slug}/verdict")
async def get_verdict(
    backend: Stores, caller: Who, request: Request, slug: str, wait: Wait = 0
) -> Response:
    """The verdict of the confirmatory run. `Accept: text/plain` gives readable text."""

    def read() -> tuple[Subject, dict[str, Any]]:
        with backend.database.read() as session:
            study = readable_study(session, caller, slug)
            return ("study", study.id), verdicts.of_study(backend, session, study)

    return await _answer(request, read, wait)


@router.get("/runs/{run_id}/verdict")
async def get_run_verdict(
    backend: Stores, caller: Who, request: Request, run_id: Id, wait: Wait = 0
) -> Response:
    """This run's own verdict. A replication's has a `comparison` with the confirmatory run."""

    def read() -> tuple[Subject, dict[str, Any]]:
        with backend.database.read() as session:
            run = readable_run(session, caller, run_id)
            return ("run", run.id), verdicts.of_run(backend, session, run)

    return await _answer(request, read, wait)


async def _answer(
    request: Request, read: Callable[[], tuple[Subject, dict[str, Any]]], wait: float
) -> Response:
    subject, verdict = await run_in_threadpool(read)
    if wait and verdict["status"] == "pending":
        waiters: Waiters = request.app.state.waiters
        await waiters.until_settled(subject, wait)
        _, verdict = await run_in_threadpool(read)
    if accepts(request, "text/plain"):
        return PlainTextResponse(summary_text(verdict))
    return json_reply(verdict)
