"""The evidence of our own studies holds, and is about the plans and the code in this checkout."""

import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from app.core.document import read_document

ROOT = Path(__file__).parents[2]
PLANS = sorted((ROOT / "prereg").glob("*.md"))
EVIDENCE = ROOT / "prereg/evidence"

pytestmark = pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.stem)


def latest_version(plan):
    with zipfile.ZipFile(EVIDENCE / f"{plan.stem}.zip") as bundle:
        entries = map(json.loads, bundle.read("ledger.jsonl").splitlines())
        return [entry["data"] for entry in entries if entry["kind"] in ("frozen", "amended")][-1]


def test_the_bundle_verifies_with_our_key(plan, callshot):
    bundle, key = EVIDENCE / f"{plan.stem}.zip", EVIDENCE / "signing-key.pub"
    findings = json.loads(callshot.run("verify", bundle, "--key", key, "--json").stdout)
    assert findings["holds"]
    assert findings["status"] == "decided"


def test_the_plan_is_the_frozen_text_followed_by_the_generated_result(plan):
    assert read_document(plan.read_bytes()).sha256 == latest_version(plan)["sha256"]
    with zipfile.ZipFile(EVIDENCE / f"{plan.stem}.zip") as bundle:
        report = bundle.read("report.md").decode()
    assert report[report.index("## RESULT") :].strip() in plan.read_text()


def test_the_frozen_code_is_still_what_ran(plan):
    entries = latest_version(plan)["entries"]
    assert entries
    for path, entry in entries.items():
        current = subprocess.check_output(["git", "rev-parse", f"HEAD:{path}"], cwd=ROOT, text=True)
        assert current.strip() == entry.split()[1], f"{path} has changed since it was frozen"
