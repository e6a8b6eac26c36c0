"""The git repository and remote that the demo makes from the bundled studies."""

import shutil
from pathlib import Path

from app.core.contract import Contract, parse_contract
from app.core.document import Document, read_document
from app.git.command import git
from app.home import INSTALLATION

_AUTHOR = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Callshot demo"), ("EMAIL", "demo@callshot.invalid"))
}


def bundled_contract(slug: str) -> Contract:
    contract = parse_contract(_bundled_document(slug))
    assert contract is not None
    return contract


def _bundled_document(slug: str) -> Document:
    return read_document((INSTALLATION / "prereg" / f"{slug}.md").read_bytes())


class DemoRepository:
    def __init__(self, folder: Path) -> None:
        self.work, self.remote = folder / "work", folder / "demo.git"
        git("init", "--quiet", "--bare", "--initial-branch=main", self.remote)
        git("init", "--quiet", "--initial-branch=main", self.work)

    def push_study(self, slug: str) -> str:
        """Commits the plan, without any published result, and the folders that it freezes."""
        self._git("switch", "--force", "main", ok=(0, 128))  # 128 before the first commit
        for path in bundled_contract(slug).frozen:
            shutil.rmtree(self.work / path, ignore_errors=True)
            shutil.copytree(
                INSTALLATION / path, self.work / path, ignore=shutil.ignore_patterns("__pycache__")
            )
        (self.work / "prereg").mkdir(exist_ok=True)
        (self.work / "prereg" / f"{slug}.md").write_bytes(_bundled_document(slug).frozen)
        return self._push(f"Preregister {slug}", "main")

    def push_edit(self, freeze_commit: str, contract: Contract) -> str:
        """A true descendant of the freeze that changes its entry module."""
        self._git("switch", "--force", "--detach", freeze_commit)
        module = (contract.run or "").partition(":")[0]
        with (self.work / f"{module.replace('.', '/')}.py").open("a") as file:
            file.write("# A small improvement, after the freeze.\n")
        return self._push("Improve the trial", "after-the-freeze")

    def _push(self, message: str, branch: str) -> str:
        self._git("add", "--all", "--force")
        self._git("commit", "--allow-empty", "--message", message)
        self._git("push", "--force", str(self.remote), f"HEAD:refs/heads/{branch}")
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> str:
        return git("-C", self.work, *arguments, variables=_AUTHOR, ok=ok).stdout.decode().strip()
