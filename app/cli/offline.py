"""Commands that need no service: `check` and `evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.core.errors import CallshotError

if TYPE_CHECKING:
    from collections.abc import Collection

    from app.core.contract import Contract, Grid
    from app.core.metrics import Metrics
    from app.core.rules import Used

Doc = Annotated[Path, typer.Argument(metavar="DOC", help="The Markdown preregistration.")]
Uses = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=TABLE", help="The results of a study that the contract uses."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def check(doc: Doc, uses: Uses = None, as_json: AsJson = False) -> None:
    """Validate a preregistration offline, and show what would be frozen.

    Example: callshot check prereg/kyma-v3.md
    """
    from app.core.contract import parse_contract
    from app.core.document import read_document
    from app.core.rules.freeze import survey

    document = read_document(_read(doc))
    contract = parse_contract(document)
    unchecked = []
    if contract:
        grids = {name: used.contract.registered for name, used in _used(contract, uses).items()}
        unchecked = [rule.name for rule in survey(contract, grids).unchecked]
    facts: dict[str, Any] = {
        "title": document.title,
        "sha256": document.sha256,
        "cut_line": document.cut_line,
        "has_text_below": document.has_text_below,
        "has_contract": contract is not None,
        "trials": len(contract.registered) if contract else 0,
        "pilot_trials": len(contract.pilot) if contract else 0,
        "frozen": contract.frozen if contract else [],
        "unchecked": unchecked,
    }
    typer.echo(json.dumps(facts, indent=2) if as_json else _summary(doc, facts, contract))


def evaluate(
    doc: Doc,
    results: Annotated[
        Path,
        typer.Argument(metavar="RESULTS", help="CSV or JSON: a column per factor and metric."),
    ],
    uses: Uses = None,
    as_json: AsJson = False,
) -> None:
    """Apply a contract to a table of results, offline.

    Example: callshot evaluate prereg/kyma-v3.md results.csv
    """
    from app.core import rules
    from app.core.contract import parse_contract
    from app.core.document import read_document
    from app.core.rules.freeze import survey
    from app.core.rules.text import verdict_text

    document = read_document(_read(doc))
    contract = parse_contract(document)
    if contract is None:
        raise CallshotError("no_contract", f"{doc} has no `yaml contract` block to evaluate.")
    used = _used(contract, uses)
    found = survey(contract, {name: other.contract.registered for name, other in used.items()})
    if found.unchecked:
        options = " ".join(f"--uses {name}=TABLE" for name in contract.uses if name not in used)
        reader = found.unchecked[0].name
        raise CallshotError("invalid_request", f"{reader} reads another study. Add {options}.")
    table = _complete_table(results, contract.registered, found.decisive_metrics, contract)
    verdict = rules.evaluate(contract, table, used)
    verdict |= {"progress": {"done": len(table), "total": len(table)}, "sha256": document.sha256}
    typer.echo(json.dumps(verdict, indent=2) if as_json else verdict_text(verdict))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CallshotError("not_found", f"Cannot read {path}: {error.strerror}.") from None


def _in_file(path: Path, error: CallshotError) -> CallshotError:
    return CallshotError(error.code, f"{path}: {error.detail}", **error.facts)


def _complete_table(
    path: Path, grid: "Grid", required: "Collection[str]", contract: "Contract | None" = None
) -> "list[Metrics]":
    from app.core.metrics import label
    from app.core.table import read_table
    from app.core.table.numbers import require_numbers

    data = _read(path)
    try:
        table = read_table(data, grid, required=required)
        if contract:
            require_numbers(table, contract)
    except CallshotError as error:
        raise _in_file(path, error) from None
    rows = {row.position: row.metrics for row in table}
    if missing := [position for position in range(len(grid)) if position not in rows]:
        examples = "; ".join(label(grid[position].params) for position in missing[:5])
        raise CallshotError(
            "invalid_results",
            f"{path} is incomplete: {len(missing):,} of {len(grid):,} registered trials are "
            f"missing ({examples}{'; ...' * (len(missing) > 5)}). A verdict needs them all.",
        )
    return [rows[position] for position in range(len(grid))]


def _used(contract: "Contract", options: list[str] | None) -> "dict[str, Used]":
    from dataclasses import replace

    from app.core.rules import Used
    from app.core.table.inferred import infer_grid

    used = {}
    for option in options or []:
        name, _, table = option.partition("=")
        if not table or name not in contract.uses:
            raise CallshotError(
                "invalid_request",
                f"--uses takes NAME=TABLE, not {option!r}, with a name from the contract's "
                f"`uses` ({', '.join(contract.uses) or 'it has none'}).",
            )
        path = Path(table).expanduser()
        data = _read(path)
        try:
            grid = infer_grid(data, contract, name)
        except CallshotError as error:
            raise _in_file(path, error) from None
        used[name] = Used(replace(contract, registered=grid), _complete_table(path, grid, ()))
    return used


def _summary(doc: Path, facts: dict[str, Any], contract: "Contract | None") -> str:
    cut = "none; the whole document is frozen"
    if facts["cut_line"]:
        below = ", and there is text below it already" * facts["has_text_below"]
        cut = f"{facts['cut_line']} (the RESULT heading){below}"
    rows = {"SHA-256": facts["sha256"], "Cut line": cut}
    if contract is None:
        rows["Contract"] = "none; the study can be frozen and gated, but gets no verdict"
    else:
        pilots = f", and {len(contract.pilot)} pilot" if contract.pilot else ""
        rows["Trials"] = f"{len(contract.registered)} registered{pilots}"
        rows["Frozen"] = ", ".join(contract.frozen) or "no paths yet"
        for kind in ("checks", "claims", "flags", "estimates"):
            if defined := getattr(contract, kind):
                rows[kind.title()] = ", ".join(rule.name for rule in defined)
        if facts["unchecked"]:
            options = " ".join(f"--uses {name}=TABLE" for name in contract.uses)
            rows["Unchecked"] = f"{', '.join(facts['unchecked'])} (add {options})"
    return "\n".join([f"{doc} is valid.", *(f"  {name:<10} {text}" for name, text in rows.items())])
