"""Registered git remotes."""

from fastapi import APIRouter, Response

from app.api.common import Stores, json_reply, needs, waits_on_a_remote
from app.core.wire import NewRepository, RepositoryChange, Slug
from app.services import repositories

router = APIRouter(prefix="/repositories", tags=["Repositories"])


@router.post("", status_code=201, dependencies=[needs("admin")])
@waits_on_a_remote
def register_repository(backend: Stores, body: NewRepository) -> Response:
    """Workers run this repository's code, so register only one that you trust."""
    return json_reply(repositories.view(repositories.register(backend, body)), 201)


@router.get("", dependencies=[needs("reader", "researcher")])
def list_repositories(backend: Stores) -> Response:
    """Names and URLs, without credentials."""
    with backend.database.read() as session:
        return json_reply({"items": repositories.listing(session)})


@router.patch("/{name}", dependencies=[needs("admin")])
@waits_on_a_remote
def change_repository_url(backend: Stores, name: Slug, body: RepositoryChange) -> Response:
    """For a remote that has moved, or has new credentials."""
    return json_reply(repositories.view(repositories.change_url(backend, name, body.url)))
