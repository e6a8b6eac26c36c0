"""Tokens, and who a token belongs to."""

from fastapi import APIRouter, Response

from app.api.common import Stores, Who, json_reply, needs
from app.core.wire import NewToken, Slug
from app.services import tokens

router = APIRouter(tags=["Tokens"])


@router.post("/tokens", status_code=201, dependencies=[needs("admin")])
def create_token(backend: Stores, body: NewToken) -> Response:
    """The answer holds the `token`, which is stored only as a hash and never shown again."""
    with backend.database.write() as session:
        secret = tokens.create(session, body)
    return json_reply({"name": body.name, "role": body.role, "token": secret}, 201)


@router.get("/tokens", dependencies=[needs("admin")])
def list_tokens(backend: Stores) -> Response:
    """The tokens that have not been revoked."""
    with backend.database.read() as session:
        return json_reply({"items": tokens.listing(session)})


@router.delete("/tokens/{name}", status_code=204, dependencies=[needs("admin")])
def revoke_token(backend: Stores, name: Slug) -> None:
    """Takes effect at once."""
    with backend.database.write() as session:
        tokens.revoke(session, name)
        tokens.require_another_admin(session)


@router.get("/me", dependencies=[needs("reader", "researcher", "worker")])
def who_am_i(caller: Who) -> Response:
    """The name and role of the token in use."""
    return json_reply(caller)
