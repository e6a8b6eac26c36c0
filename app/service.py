"""Assembles the FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Response
from sqlalchemy import select

from app.api import (
    artefacts,
    evidence,
    monitoring,
    problems,
    repositories,
    runs,
    studies,
    tokens,
    trials,
    verdicts,
    workers,
)
from app.api.body_limit import BodyLimit
from app.api.common import Stores, json_reply, needs
from app.api.waiting import Waiters
from app.dashboard import site
from app.services import sweeper
from app.services.backend import Backend

ROUTERS = (repositories, studies, runs, verdicts, trials, artefacts, evidence, workers, tokens)


def create_app(backend: Backend) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with sweeper.running(backend):
            yield

    app = FastAPI(
        title="Callshot",
        summary="An experiment tracker and job queue that enforces preregistration.",
        version="1",
        lifespan=lifespan,
        openapi_url=None,  # served below, behind a token
    )
    app.state.backend, app.state.waiters = backend, Waiters(backend)
    app.add_middleware(BodyLimit)
    problems.install(app)
    monitoring.install(app)
    for resource in ROUTERS:  # before the pages, since routes are tried in order
        app.include_router(resource.router, prefix="/api/v1")
    site.install(app)

    @app.get("/healthz", tags=["Service"])
    def health(backend: Stores) -> Response:
        """Answers 200 when the service can reach its database."""
        with backend.database.read() as session:
            session.execute(select(1))
        return json_reply({"status": "ok"})

    @app.get("/openapi.json", include_in_schema=False, dependencies=[needs("reader", "researcher")])
    def openapi() -> Response:
        return json_reply(app.openapi())

    return app
