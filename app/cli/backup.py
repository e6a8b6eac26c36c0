"""Commands that save a whole installation, and bring it back."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.output import remark, say

if TYPE_CHECKING:
    from app.services.backend import Backend


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    artefacts: Annotated[bool, typer.Option(help="Copy the artefacts too.")] = True,
    previous: Annotated[
        Path | None,
        typer.Option(help="An earlier backup on the same disk, whose artefacts are hard-linked."),
    ] = None,
) -> None:
    """Save the database, key, mirrors and artefacts. Run it on the server, which may keep serving.

    Example: callshot backup /srv/backups/monday
    """
    from app.services.backup import back_up

    faults = back_up(_installation(), folder, artefacts=artefacts, previous=previous)
    _conclude(f"Backed up to {folder}. It holds the signing key, so keep it private.", faults)


def restore(folder: Annotated[Path, typer.Argument(help="A backup.")]) -> None:
    """Fill a new home and database from a backup, before the service first starts on them.

    Example: callshot restore /srv/backups/monday
    """
    from app.services import backup

    faults = backup.restore(folder, _installation())
    _conclude("Restored. Check it with `callshot audit`.", faults)


def _installation() -> "Backend":
    from app.logs import configure_logs
    from app.services.backend import Backend
    from app.settings import Settings

    configure_logs("WARNING")  # a store that fails says why there
    return Backend.open(Settings.load())


def _conclude(success: str, faults: list[str]) -> None:
    if faults:
        remark("\n".join([*faults, "Everything else was copied."]))
        raise typer.Exit(1)
    say(success)
