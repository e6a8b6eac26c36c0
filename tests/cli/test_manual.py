"""The manual's commands work, and it covers the command line."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from app.cli.main import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def leaves(group, prefix=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, (*prefix, name))
        else:
            yield (*prefix, name), command


def test_the_tutorial_runs_as_written(callshot, lab, tmp_path):
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^(`{3,4})sh\n(.*?)^\1\n(?!END)", tutorial, re.DOTALL | re.MULTILINE)
    environment = callshot.environment(url=lab.url)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    script = "".join(commands for _, commands in blocks)

    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert lab.verdict("momentum")["verdict"] == "PASS"
    assert "RESULT" in (tmp_path / "momentum/momentum.md").read_text()
    assert (tmp_path / "momentum/momentum.zip").exists()


def test_every_command_is_in_the_manual_and_has_an_example():
    manual = (ROOT / "docs/cli.md").read_text()
    for words, command in leaves(get_command(cli)):
        assert re.search(rf"`callshot {words[0]}\b.*{''.join(words[1:])}", manual), words
        assert f"callshot {' '.join(words)}" in command.help, words


def test_help_loads_none_of_the_heavy_libraries():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, app.cli.main; print(*sys.modules)"], text=True
    )
    heavy = {"celery", "fastapi", "httpx2", "jax", "numpy", "pydantic", "rich", "sqlalchemy"}
    assert not heavy & set(loaded.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
