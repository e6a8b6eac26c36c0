"""Commands for admins: repositories and tokens."""

from enum import StrEnum
from typing import Annotated
from urllib.parse import quote

import typer

from app.cli.output import AsJson, answer, columns, remark, say

repo = typer.Typer(
    help="Register the git remotes that studies may come from.", no_args_is_help=True
)
token = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


class Role(StrEnum):
    admin = "admin"
    researcher = "researcher"
    worker = "worker"
    reader = "reader"


@repo.command("add")
def add_repository(name: str, url: str, as_json: AsJson = False) -> None:
    """Register a remote. Workers will run its code, so only one that you trust.

    Example: callshot repo add lab git@example.org:lab/experiments.git
    """
    from app.client import connect

    reply = connect().post("/repositories", {"name": name, "url": url})
    answer(as_json, reply, f"Registered {reply['url']} as {name}.")


@repo.command("set-url")
def set_repository_url(name: str, url: str, as_json: AsJson = False) -> None:
    """Follow a remote that has moved, or has new credentials.

    Example: callshot repo set-url lab https://example.org/lab/experiments.git
    """
    from app.client import connect

    reply = (
        connect()
        .request("PATCH", f"/repositories/{quote(name, safe='')}", json={"url": url})
        .json()
    )
    answer(as_json, reply, f"{name} is now {reply['url']}.")


@repo.command("list")
def list_repositories(as_json: AsJson = False) -> None:
    """List the registered remotes.

    Example: callshot repo list
    """
    from app.client import connect

    page = connect().get("/repositories")
    answer(
        as_json, page, columns([("NAME", "URL"), *((r["name"], r["url"]) for r in page["items"])])
    )


@token.command("create")
def create_token(
    name: str,
    role: Annotated[Role, typer.Option(help="What the token may do.")],
    host: Annotated[
        str | None, typer.Option(help="The host that a worker's token stands for, if not NAME.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it, once.

    Example: callshot token create ml350 --role worker
    """
    from app.client import connect

    reply = connect().post("/tokens", {"name": name, "role": role, "host": host})
    remark("Keep this token: only its hash is stored.")
    answer(as_json, reply, reply["token"])


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens that are in force.

    Example: callshot token list
    """
    from app.client import connect

    page = connect().get("/tokens")
    rows = [(t["name"], t["role"], t["host"], t["created_at"][:10]) for t in page["items"]]
    answer(as_json, page, columns([("NAME", "ROLE", "HOST", "CREATED"), *rows]))


@token.command("revoke")
def revoke_token(name: str) -> None:
    """Revoke a token, at once.

    Example: callshot token revoke ml350
    """
    from app.client import connect

    connect().request("DELETE", f"/tokens/{quote(name, safe='')}")
    say(f"Revoked {name}.")


@token.command("recover")
def recover_admin_token() -> None:
    """On the server: replace the token named admin, and write it to $CALLSHOT_HOME/token.

    Example: callshot token recover
    """
    from app.core.wire import NewToken
    from app.home import write_secret
    from app.services import tokens
    from app.services.backend import Backend
    from app.services.startup import prepare
    from app.settings import Settings

    backend = Backend.open(Settings.load())
    prepare(backend)
    with backend.database.write() as session:
        secret = tokens.replace(session, NewToken(name="admin", role="admin"))
        write_secret(backend.settings.home / "token", f"{secret}\n".encode())
    say(f"Wrote a new admin token to {backend.settings.home / 'token'}.")
