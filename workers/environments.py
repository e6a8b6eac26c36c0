"""The Python that a trial runs under, and the variables that it may see."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from uv import find_uv_bin

from app.core.errors import CallshotError

_INHERITED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "USER")
_THREAD_CAPS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS")


class Interpreter(NamedTuple):
    python: Path
    site: tuple[str, ...]  # where its packages are


OWN = Interpreter(Path(sys.executable), tuple(p for p in sys.path if p.endswith("-packages")))


def pinned(cache: Path, checkout: Path, file: str, on_output: Callable[[str], None]) -> Interpreter:
    """Builds the environment of a `uv.lock` or requirements file, once per content."""
    source = checkout / file
    key = hashlib.sha256(sys.version.encode() + source.read_bytes()).hexdigest()[:32]
    folder, built = cache / key, cache / key / ".built"
    with FileLock(f"{folder}.lock"):
        if not built.exists():
            shutil.rmtree(folder, ignore_errors=True)
            for step in _uv_steps(source, folder):
                _uv(step, source, folder, on_output)
            built.touch()
    return Interpreter(
        folder / "bin" / "python", tuple(map(str, folder.glob("lib/*/site-packages")))
    )


def _uv_steps(source: Path, folder: Path) -> list[list[str]]:
    if source.name == "uv.lock":
        # The project's own code must come from each job's checkout, never from this cache.
        return [["sync", "--frozen", "--no-dev", "--no-install-local"]]
    return [
        ["venv", "--python", sys.executable, str(folder)],
        ["pip", "install", "--python", str(folder), "--requirements", str(source)],
    ]


def _uv(arguments: list[str], source: Path, folder: Path, on_output: Callable[[str], None]) -> None:
    variables = {
        k: v for k, v in os.environ.items() if not k.startswith(("CALLSHOT_", "VIRTUAL_ENV"))
    }
    done = subprocess.run(
        [find_uv_bin(), "--no-config", *arguments],
        cwd=source.parent,
        env={**variables, "UV_PROJECT_ENVIRONMENT": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    on_output(done.stderr)
    if done.returncode:
        raise CallshotError(
            "invalid_contract", f"uv could not build the environment of {source.name}."
        )


def packages(interpreter: Interpreter) -> dict[str, str]:
    changed_at = tuple(Path(folder).stat().st_mtime_ns for folder in interpreter.site)
    return _installed(interpreter.site, changed_at)


@lru_cache(16)
def _installed(site: tuple[str, ...], changed_at: tuple[int, ...]) -> dict[str, str]:
    metadata = (found.metadata for found in distributions(path=list(site)))
    return {each["Name"]: each["Version"] for each in metadata if "Name" in each}


def scrubbed_variables(
    interpreter: Interpreter, checkout: Path, scratch: Path, threads: int, passed: Iterable[str]
) -> dict[str, str]:
    """A trial inherits only what is listed, so it never sees the worker's token or broker."""
    names = (name for name in (*_INHERITED, *passed) if not name.startswith("CALLSHOT_"))
    return {
        **{name: os.environ[name] for name in names if name in os.environ},
        **dict.fromkeys(_THREAD_CAPS, str(threads)),
        "PATH": f"{interpreter.python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'src'}",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(scratch),
        "TZ": "UTC",
    }
