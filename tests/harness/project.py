"""A researcher's work tree with its bare remote, and a small study to put in it."""

import os
import subprocess
from textwrap import dedent

_DESIGN = """\
trials:
  - grid: {arm: [ours, baseline], seed: 0..1}
    batch: [seed]
    metrics: [score]
let:
  ours: mean(score(arm="ours"))
  baseline: mean(score(arm="baseline"))
claims:
  verdict:
    outcomes:
      PASS: ours >= baseline + 0.25
      NEGATIVE: otherwise
"""
CONTRACT = "run: study.trial:run\nfrozen: [study/]\n" + _DESIGN
EXTERNAL = "external: true\nfrozen: [study/]\n" + _DESIGN
TRIAL = """\
def run(trial):
    return {"score": 0.75 if trial.params["arm"] == "ours" else 0.25}
"""

GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Researcher" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "researcher@example.org" for who in ("AUTHOR", "COMMITTER")},
}


def scores(params):
    """What TRIAL returns, and so a PASS."""
    return {"score": 0.75 if params.get("arm") == "ours" else 0.25}


def document(contract=CONTRACT):
    """A preregistration around the contract. `None` gives one without a contract."""
    block = f"\n```yaml contract\n{dedent(contract).strip()}\n```\n" if contract else ""
    return f"# Does ours beat the baseline?\n\nWe expect that it does.\n{block}"


class Project:
    def __init__(self, folder, object_format="sha1"):
        self.path, self.remote = folder / "work", folder / "remote.git"
        self.path.mkdir(parents=True)
        init = ("init", "--template=", "--initial-branch=main", f"--object-format={object_format}")
        self.git(*init)
        self.git(*init, "--bare", self.remote)
        self.git("remote", "add", "origin", self.remote)

    def git(self, *arguments, input=None):
        done = subprocess.run(
            ["git", *arguments],
            cwd=self.path,
            env=os.environ | GIT_VARIABLES,
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def write(self, files):
        """Takes text (dedented) or bytes by path. `None` deletes the file."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(dedent(content).encode() if isinstance(content, str) else content)

    def commit(self, files=None, *, message="Work", push=True):
        """Commits the whole work tree, and returns the commit's id."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        if push:
            self.push()
        return self.head

    def push(self):
        self.git("push", "--force", "--set-upstream", "origin", "HEAD")

    def plan(self, contract=CONTRACT, files=None, *, path="plan.md"):
        """Commits and pushes a preregistration, with TRIAL as its code unless there is some."""
        code = {} if (self.path / "study").exists() else {"study/trial.py": TRIAL}
        return self.commit({path: document(contract), **code, **(files or {})})
