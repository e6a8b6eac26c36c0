"""What a freeze stores, and what it refuses. These are questions of git, not of the database."""

import hashlib

import pytest

from tests.harness import CONTRACT, EXTERNAL, TRIAL, document, ok, refused
from tests.service.support import ROWS

DATABASES = ["sqlite"]
PLAN = document()


def test_a_freeze_stores_the_hash_of_the_text_and_the_entry_of_each_frozen_path(lab, project):
    frozen = lab.freeze()
    assert frozen["sha256"] == hashlib.sha256((project.path / "plan.md").read_bytes()).hexdigest()
    assert frozen["frozen_paths"] == {"study": f"040000 {project.git('rev-parse', 'HEAD:study')}"}
    assert (frozen["commit"], frozen["trials"], frozen["external"]) == (project.head, 4, False)
    assert "callshot amend" in refused(lab.try_freeze(project.head), "already_exists")


def test_the_freeze_is_dated_by_the_service_and_not_by_the_commit(lab, project, monkeypatch):
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(variable, "2001-01-01T00:00:00Z")
    assert lab.freeze()["frozen_at"] > "2020"


def test_only_a_commit_that_a_branch_or_tag_reaches_can_be_frozen(lab, project):
    commit = project.commit({"plan.md": PLAN, "study/trial.py": TRIAL}, push=False)
    assert "git push" in refused(lab.try_freeze(commit), "not_pushed")
    project.git("push", "origin", "HEAD:refs/pull/1/head")
    refused(lab.try_freeze(commit), "not_pushed")
    project.git("tag", "--annotate", "--message=Plan", "plan")
    project.git("push", "origin", "plan")
    assert ok(lab.try_freeze(project.git("rev-parse", "plan")))["commit"] == commit


def test_staged_and_unstaged_edits_are_not_frozen(lab, project):
    commit = project.plan()
    project.write({"plan.md": PLAN.replace("0.25", "0")})
    project.git("add", "plan.md")
    assert ok(lab.try_freeze(commit))["sha256"] == hashlib.sha256(PLAN.encode()).hexdigest()


def test_text_below_a_result_heading_is_flagged_for_good(lab, project):
    frozen = lab.freeze(files={"plan.md": document(EXTERNAL) + "\n## RESULT\n\nIt worked.\n"})
    assert frozen["sha256"] == hashlib.sha256(document(EXTERNAL).encode()).hexdigest()
    assert frozen["has_text_below"]

    ok(lab.try_amend(project.commit({"plan.md": document(EXTERNAL) + "\nNothing to see.\n"})))
    lab.upload(lab.submit(), ROWS)
    assert lab.get("studies/study")["has_text_below"]
    assert lab.verdict()["has_text_below"]


def test_a_bad_plan_is_refused_with_its_cause_and_leaves_the_slug_free(lab, project):
    for contract, code, cause in [
        (CONTRACT.replace("mean(score", "mean(scor", 1), "invalid_contract", "score"),
        (CONTRACT.replace("[study/]", "[studdy/]"), "invalid_path", "studdy matches nothing"),
        (CONTRACT.replace("[study/]", "['study/*.py']"), "invalid_path", "literal"),
        (CONTRACT.replace("run: study.trial:run\n", ""), "invalid_contract", "`external: true`"),
        (CONTRACT.replace("0..1", "0..999999999"), "too_large", "250,000"),
        (CONTRACT + "supersedes: nothing", "invalid_contract", "no such earlier study"),
        (CONTRACT + "uses: {old: nothing}", "not_decided", "does not exist"),
    ]:
        assert cause in refused(lab.try_freeze(project.plan(contract)), code)
    assert lab.freeze()["version"] == 1


def test_the_document_must_be_a_regular_file_of_the_commit(lab, project):
    (project.path / "link.md").symlink_to("plan.md")
    commit = project.plan(files={"large.md": b"a" * (8 * 2**20 + 1)})
    for path in (
        "absent.md",
        "study",
        "link.md",
        "../plan.md",
        "/plan.md",
        "*.md",
        ":(top)plan.md",
    ):
        refused(lab.try_freeze(commit, path=path), "invalid_path")
    refused(lab.try_freeze(commit, path="large.md"), "too_large")


@pytest.mark.parametrize("target", ["../helper.py", "/etc/hostname", "sub/../trial.py"])
def test_a_link_that_may_leave_the_frozen_paths_is_refused_by_name(lab, project, target):
    project.write({"study/trial.py": TRIAL, "helper.py": ""})
    (project.path / "study/link.py").symlink_to(target)
    assert "study/link.py" in refused(lab.try_freeze(project.plan()), "invalid_path")


def test_a_link_within_the_frozen_paths_is_frozen_with_them(lab, project):
    project.write({"study/trial.py": TRIAL, "data/a.csv": "1"})
    (project.path / "study/a.csv").symlink_to("../data/a.csv")
    frozen = lab.freeze(CONTRACT.replace("[study/]", "[study/, data/a.csv]"))
    assert list(frozen["frozen_paths"]) == ["study", "data/a.csv"]


def test_submodules_and_lfs_pointers_are_refused_by_name(lab, project):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    commit = project.plan(files={"study/data.bin": pointer})
    assert "study/data.bin is a Git LFS pointer" in refused(lab.try_freeze(commit), "invalid_path")

    project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},study/vendor")
    project.git("commit", "--message=Vendor")
    project.push()
    assert "study/vendor is a submodule" in refused(lab.try_freeze(project.head), "invalid_path")


def test_a_shallow_remote_is_refused_with_the_reason(lab, project, tmp_path):
    project.commit()
    commit = project.plan()
    full = project.remote.rename(tmp_path / "full.git")
    project.git("clone", "--bare", "--depth=1", full.as_uri(), project.remote)
    assert "--unshallow" in refused(lab.try_freeze(commit), "shallow_repository")

    project.git("-C", project.remote, "fetch", "--unshallow")
    assert ok(lab.try_freeze(commit))["commit"] == commit
