"""Runs: submitting, following, cancelling and resuming."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import PlainTextResponse

from app.api.common import Id, Stores, Who, json_reply, needs, waits_on_a_remote
from app.core.wire import Cancellation, NewRun, Resumption
from app.services import logs, runs, stopping, views
from app.services.access import readable_run

router = APIRouter(tags=["Runs"])


@router.post("/studies/{slug}/runs", status_code=201, dependencies=[needs("researcher")])
@waits_on_a_remote
def submit_run(
    backend: Stores,
    caller: Who,
    slug: str,
    body: NewRun,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Response:
    """Puts the commit through the gate. A refusal is a 409 and enters the ledger."""
    run = runs.submit(backend, caller, slug, body, idempotency_key)
    with backend.database.read() as session:
        return json_reply(views.run(backend, session, readable_run(session, caller, run.id)), 201)


@router.get("/runs/{run_id}")
def get_run(backend: Stores, caller: Who, run_id: Id, attempts: bool = True) -> Response:
    """The run with its attempts. `note` says why it is not moving, when it is not."""
    with backend.database.read() as session:
        run = readable_run(session, caller, run_id)
        return json_reply(views.run(backend, session, run, attempts=attempts))


@router.post("/runs/{run_id}/cancel", dependencies=[needs("researcher")])
def cancel_run(backend: Stores, caller: Who, run_id: Id, body: Cancellation) -> Response:
    """Running trials finish first, unless `force` is set."""
    stopping.cancel(backend, caller, run_id, body)
    return get_run(backend, caller, run_id)


@router.post("/runs/{run_id}/resume", dependencies=[needs("researcher")])
def resume_run(backend: Stores, caller: Who, run_id: Id, body: Resumption) -> Response:
    """Runs the missing trials, at the same commit."""
    stopping.resume(backend, caller, run_id, body)
    return get_run(backend, caller, run_id)


@router.get("/runs/{run_id}/attempts/{attempt_id}/log", response_class=PlainTextResponse)
def get_log(
    backend: Stores,
    caller: Who,
    run_id: Id,
    attempt_id: Id,
    offset: Annotated[int, Query(ge=0, lt=2**53, description="Characters to skip.")] = 0,
) -> str:
    """What the attempt's process has printed."""
    with backend.database.read() as session:
        attempt = logs.attempt_of(session, readable_run(session, caller, run_id), attempt_id)
        return logs.read(session, attempt, offset)


@router.get("/runs/{run_id}/attempts/{attempt_id}/environment")
def get_environment(backend: Stores, caller: Who, run_id: Id, attempt_id: Id) -> Response:
    """The host, its hardware and health, and the package versions that the attempt ran with."""
    with backend.database.read() as session:
        attempt = logs.attempt_of(session, readable_run(session, caller, run_id), attempt_id)
        environment = logs.environment(session, attempt.environment) or {}
        return json_reply({"host": attempt.host, "health": attempt.health, **environment})
