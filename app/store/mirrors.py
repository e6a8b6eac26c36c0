"""The service's own copy of each registered remote."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from app.core.errors import CallshotError
from app.core.names import without_credentials
from app.git.command import git, readable
from app.git.repository import Repository

# Outside refs/heads and refs/tags, a branch named like a short id can never stand in for it.
_PUSHED = "refs/pushed"
_REFSPECS = (f"+refs/heads/*:{_PUSHED}/heads/*", f"+refs/tags/*:{_PUSHED}/tags/*")


class Mirror:
    def __init__(self, folder: Path, url: str) -> None:
        self.repository = Repository(folder)
        self._url = url

    def fetch_pushed(self, hex_id: str) -> str:
        """The full id of a commit that a branch or tag of the remote reaches right now."""
        with self._locked():
            self._fetch()
            commit = self.repository.find_commit(hex_id) if self.repository.path.exists() else None
            if commit is None or not self._is_pushed(commit):
                raise CallshotError(
                    "not_pushed",
                    f"No branch or tag of the remote reaches commit {hex_id[:12]}. "
                    "Push it with `git push`, then try again.",
                )
            return commit

    def pin(self, commit: str) -> None:
        """Keeps the commit through force-pushes, pruning and garbage collection."""
        with self._locked():
            self.repository.git("update-ref", f"refs/pinned/{commit}", commit)

    def check_reachable(self) -> None:
        self._ask_remote("ls-remote", "origin", "HEAD")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Concurrent fetches into one repository fail on each other's ref locks."""
        with FileLock(f"{self.repository.path}.lock"):
            yield

    def _fetch(self) -> None:
        if not self.repository.path.exists() and not self._create():
            return
        self._ask_remote(
            f"--git-dir={self.repository.path}",
            *("fetch", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"),
            *("--no-auto-gc", "--write-commit-graph", "origin", *_REFSPECS),
        )

    def _create(self) -> bool:
        """Waits for the remote's first commit, which tells its object format."""
        refs = self._ask_remote("ls-remote", "--heads", "--tags", "origin").split()
        if refs:
            draft = self.repository.path.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            Repository.create(draft, like=refs[0])
            draft.rename(self.repository.path)
        return bool(refs)

    def _is_pushed(self, commit: str) -> bool:
        reaching = self.repository.git("for-each-ref", "--count=1", f"--contains={commit}", _PUSHED)
        return bool(reaching.stdout)

    def _ask_remote(self, *arguments: str) -> str:
        # In the environment, the URL's credentials stay out of `ps` and off the disk.
        settings = {"remote.origin.url": self._url, "core.fsync": "committed"}
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        # Run at the root, so that a checkout around the service lends no `origin` of its own.
        done = git("-C", "/", *arguments, variables=variables, user_settings=True, ok=range(256))
        complaint = self._redacted(readable(done.stderr).strip())
        if "shallow roots are not allowed" in complaint:
            raise CallshotError(
                "shallow_repository",
                "The remote is a shallow clone, in which a true descendant can look unrelated. "
                "Run `git fetch --unshallow` there, or register the full repository.",
            )
        if done.returncode:
            raise CallshotError(
                "remote_unreachable",
                f"The service cannot read the remote. Check its URL and credentials. {complaint}",
            )
        return readable(done.stdout)

    def _redacted(self, text: str) -> str:
        text = without_credentials(text)
        if self._url.startswith("http") and self._url != without_credentials(self._url):
            credentials = self._url.partition("://")[2].partition("/")[0].rpartition("@")[0]
            text = text.replace(credentials.rpartition(":")[2] or credentials, "***")
        return text
