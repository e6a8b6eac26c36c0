"""A clean checkout of a run's commit, from objects that the service sends."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from filelock import FileLock

from app.core.errors import CallshotError
from app.core.protocol import Claim
from app.git.repository import Repository


def check_out(
    cache: Path, claim: Claim, folder: Path, download: Callable[[IO[bytes]], object]
) -> None:
    repository = Repository(cache / f"{claim.commit}.git")
    with FileLock(f"{repository.path}.lock"):
        if not repository.path.exists():
            _fetch(repository.path, claim.commit, download)
    found = {
        path: str(entry) for path, entry in repository.entries(claim.commit, claim.entries).items()
    }
    if found != claim.entries:
        raise CallshotError(
            "frozen_path_changed", "The source that the worker received is not the frozen code."
        )
    repository.check_out(claim.commit, folder)
    # Python would run committed bytecode in place of the frozen source beside it.
    for bytecode in list(folder.rglob("__pycache__")):
        bytecode.unlink() if bytecode.is_symlink() else shutil.rmtree(bytecode, ignore_errors=True)


def _fetch(path: Path, commit: str, download: Callable[[IO[bytes]], object]) -> None:
    draft = path.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    repository = Repository.create(draft, like=commit)
    with TemporaryFile(dir=draft) as pack:
        download(pack)
        pack.seek(0)
        repository.add_pack(pack)
    draft.rename(path)
