"""Studies: freezing, amending, publishing and their ledger."""

from fastapi import APIRouter, Response

from app.api.common import (
    After,
    Limit,
    QueryText,
    Stores,
    Who,
    json_reply,
    needs,
    waits_on_a_remote,
)
from app.core.wire import NewAmendment, NewStudy, StudyChange
from app.services import ledger, studies, views
from app.services.access import readable_study

router = APIRouter(prefix="/studies", tags=["Studies"])


@router.post("", status_code=201, dependencies=[needs("researcher")])
@waits_on_a_remote
def freeze_study(backend: Stores, caller: Who, body: NewStudy) -> Response:
    """Freezes the document at a pushed commit. Answers with its `sha256` and a signed `receipt`."""
    version = studies.freeze(backend, caller, body)
    return json_reply({"slug": body.slug, "path": body.path, **views.version(version, None)}, 201)


@router.get("")
def list_studies(
    backend: Stores, caller: Who, q: QueryText = "", after: After = 0, limit: Limit = 100
) -> Response:
    """Newest first. `q` searches slugs, titles and paths."""
    with backend.database.read() as session:
        return json_reply(views.study_page(session, caller, q, after, limit))


@router.get("/{slug}")
def get_study(backend: Stores, caller: Who, slug: str) -> Response:
    """The study with its versions, runs and linked studies."""
    with backend.database.read() as session:
        return json_reply(views.study(session, readable_study(session, caller, slug)))


@router.patch("/{slug}", dependencies=[needs("researcher")])
def change_study_access(backend: Stores, caller: Who, slug: str, body: StudyChange) -> Response:
    """Publishes the study for anonymous reading, or changes its owners."""
    studies.change(backend, caller, slug, body)
    return get_study(backend, caller, slug)


@router.post("/{slug}/amendments", status_code=201, dependencies=[needs("researcher")])
@waits_on_a_remote
def amend_study(backend: Stores, caller: Who, slug: str, body: NewAmendment) -> Response:
    """Freezes a new version at a descendant commit, until the confirmatory run starts to report."""
    version = studies.amend(backend, caller, slug, body)
    with backend.database.read() as session:
        study = views.study(session, readable_study(session, caller, slug))
    return json_reply(
        {"slug": slug, "path": study["path"], **study["versions"][version.number - 1]}, 201
    )


@router.get("/{slug}/ledger")
def get_ledger(
    backend: Stores, caller: Who, slug: str, after: After = 0, limit: Limit = 1000
) -> Response:
    """The hash-chained history, oldest entry first."""
    with backend.database.read() as session:
        return json_reply(ledger.page(session, readable_study(session, caller, slug), after, limit))
