"""`callshot demo`, installed outside the checkout, trains the real studies."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(600)


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.fixture
def install(callshot, project, tmp_path):
    def into_a_new_environment(source):
        uv("venv", "--python", sys.executable, tmp_path / "venv")
        uv("pip", "install", "--python", tmp_path / "venv", source)
        callshot.COMMAND = (tmp_path / "venv/bin/callshot",)
        # Packages of the user's own, in the working directory, must not stand in for ours.
        project.write({f"{name}/__init__.py": "raise SystemExit(9)" for name in ("app", "kyma")})

    return into_a_new_environment


def test_from_a_wheel_the_ablation_demo_runs_v3_first(callshot, install, tmp_path):
    uv("build", "--out-dir", tmp_path / "dist", ROOT)
    install(next((tmp_path / "dist").glob("*.whl")))

    verdict = json.loads(callshot.run("demo", "kyma-v3-ablation", "--json").stdout)

    assert (verdict["status"], verdict["uses"]["v3"]["study"]) == ("decided", "kyma-v3")
    assert {claim["name"][:2] for claim in verdict["claims"]} >= {"R1", "R2", "R3"}
    assert all(claim["outcome"] != "undefined" for claim in verdict["claims"])
    same_as_v3 = next(check for check in verdict["checks"] if "v3." in check["rule"])
    assert same_as_v3["holds"]
    assert "polystep" in callshot.run("demo", "helix", status=1).stderr


def test_from_a_git_url_the_demo_refuses_then_decides_and_is_safe_to_repeat(callshot, install):
    install(f"git+{ROOT.as_uri()}")

    first = callshot.run("demo", "--json", host_watts=190)
    again = callshot.run("demo", "--json")

    verdict = json.loads(first.stdout)
    assert "frozen_path_changed" in first.stderr
    assert (verdict["status"], verdict["progress"]) == ("decided", {"done": 40, "total": 40})
    assert not verdict["has_text_below"]
    assert all(each["value"] > 0 for each in verdict["estimates"]["energy_proxy_joules_per_item"])
    assert json.loads(again.stdout) == verdict
