"""A client of the REST interface, shared by the command line and the workers."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx2

from app.core.errors import CallshotError
from app.core.names import without_credentials
from app.home import DEFAULT_PORT, home

_CHUNK_BYTES = 2**20
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Client:
    """Paths are relative to /api/v1. Every failure is a `CallshotError`."""

    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        self._http = httpx2.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(600, connect=5),
            # A token for this machine has no business with a proxy.
            trust_env=httpx2.URL(url).host not in _LOOPBACK,
        )

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params=_given(query)).json()

    def text(self, path: str, accept: str = "text/plain", **query: Any) -> str:
        return self.request("GET", path, params=_given(query), headers={"Accept": accept}).text

    def post(self, path: str, body: object, **options: Any) -> Any:
        return self.request("POST", path, json=body, **options).json()

    def download(
        self, path: str, into: IO[bytes], headers: Mapping[str, str] = {}, **query: Any
    ) -> str:
        """Returns the SHA-256 of what arrived."""
        digest = hashlib.sha256()
        with self._stream("GET", path, params=_given(query), headers=headers) as response:
            for chunk in response.iter_bytes():
                digest.update(chunk)
                into.write(chunk)
        return digest.hexdigest()

    def put_artefact(self, run: int, name: str, path: Path, headers: Mapping[str, str] = {}) -> Any:
        with path.open("rb") as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
            file.seek(0)
            return self.request(
                "PUT",
                f"/runs/{run}/artefacts/{quote(name)}",
                params={"sha256": sha256},
                headers={**headers, "Content-Length": str(size)},
                content=iter(partial(file.read, _CHUNK_BYTES), b""),
            ).json()

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        with self._stream(method, path, **options) as response:
            response.read()
        return response

    @contextmanager
    def _stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise _problem(response)
                yield response
        except httpx2.TransportError as error:
            raise CallshotError(
                "unavailable",
                f"No answer from Callshot at {without_credentials(self.url)} ({error}). "
                "Start it with `callshot serve`, or set CALLSHOT_URL.",
            ) from None


def connect() -> Client:
    """By CALLSHOT_URL and CALLSHOT_TOKEN, or else by what `callshot serve` left in the home."""
    url = os.environ.get("CALLSHOT_URL") or _saved("url") or f"http://127.0.0.1:{DEFAULT_PORT}"
    return Client(url, os.environ.get("CALLSHOT_TOKEN", "").strip() or _saved("token"))


def study_path(slug: str) -> str:
    return f"/studies/{quote(slug, safe='')}"


def _saved(name: str) -> str | None:
    with suppress(FileNotFoundError):
        return (home() / name).read_text().strip()
    return None


def _given(query: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}


def _problem(response: httpx2.Response) -> CallshotError:
    response.read()
    if response.headers.get("content-type") == "application/problem+json":
        return CallshotError(**response.json())
    # Not ours: a proxy whose service is down, or another program on the port.
    return CallshotError(
        "unavailable",
        f"{response.url.host} answered {response.status_code}, and not as Callshot does. "
        "Check that the service is running, and CALLSHOT_URL.",
    )
