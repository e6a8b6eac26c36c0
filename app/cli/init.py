"""`callshot init`: a small working study to start from."""

import os
import re
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from app.cli.checkout import repository_root
from app.cli.output import AsJson, answer
from app.core.errors import CallshotError

_EXAMPLE = Path(__file__).with_name("example")


def init(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="The study's slug.")] = "example",
    as_json: AsJson = False,
) -> None:
    """Write a working example study into this repository. Nothing is overwritten.

    Example: callshot init dropout
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,89}", name):
        raise CallshotError(
            "invalid_request", "A name starts with a letter, then has letters, digits, - or _."
        )
    root, module = repository_root(), f"{name.replace('-', '_')}_trial"
    files = {
        root / "prereg" / f"{name}.md": Template((_EXAMPLE / "plan.md").read_text()).substitute(
            module=module
        ),
        root / f"{module}.py": (_EXAMPLE / "trial.py").read_text(),
    }
    plan, code = map(os.path.relpath, files)
    if taken := [path for path in (plan, code) if os.path.lexists(path)]:
        raise CallshotError(
            "already_exists", f"{taken[0]} exists. Choose another name: callshot init NAME"
        )
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    steps = [
        f"callshot check {plan}",
        f"git add {plan} {code} && git commit -m 'Preregister {name}' && git push",
        f"callshot freeze {plan}",
        f"callshot run {name} --wait",
    ]
    text = f"Wrote {plan} and {code}. Edit them, start `callshot serve`, and then:\n\n  "
    answer(as_json, {"plan": plan, "code": code, "next": steps}, text + "\n  ".join(steps))
