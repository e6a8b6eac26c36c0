"""The contract applied to a complete set of results."""

from collections.abc import Iterator
from typing import Any

from app.core.contract import Check, Claim, Expression, Report
from app.core.errors import CallshotError
from app.core.metrics import spell
from app.core.rules.explain import explain, to_json
from app.core.rules.freeze import condition, scopes
from app.core.rules.interpreter import Interpreter
from app.core.rules.scope import Frame, Scope, Study
from app.core.rules.series import Operand, Series
from app.core.rules.values import Number, Record, Scalar, Undefined

Json = dict[str, Any]


def decide(study: Study) -> Json:
    contract = study.contract
    claims = [entry for claim in contract.claims for entry in _claim(study, claim)]
    checks = [_check(scope, check) for check in contract.checks for scope in scopes(study, check)]
    checks.sort(key=lambda check: (check["holds"], check["holds"] or check["on_fail"] != "void"))
    is_void = any(not check["holds"] and check["on_fail"] == "void" for check in checks)
    outcome = next((claim["outcome"] for claim in claims if claim["name"] == "verdict"), None)
    notes: list[Json] = []
    return {
        "status": "void" if is_void else "decided",
        "verdict": None if is_void else outcome,
        "claims": claims,
        "checks": checks,
        "flags": {flag.name: _report(study, flag, "flag", notes) for flag in contract.flags},
        "estimates": {e.name: _report(study, e, "estimate", notes) for e in contract.estimates},
        "notes": notes,
    }


def _claim(study: Study, claim: Claim) -> list[Json]:
    entries: list[Json] = []
    outcomes: list[Scalar] = []
    for scope in scopes(study, claim):
        outcome, rule = claim.otherwise, "otherwise"
        tried: list[Json] = []
        for name, expression in claim.outcomes.items():
            holds, because = _test(scope, expression)
            text = _one_line(expression)
            tried.append({"outcome": name, "rule": text, "holds": holds, "because": because})
            if holds is not False:
                outcome, rule = name if holds else "undefined", text
                break
        else:
            because = "; ".join(f"{each['outcome']} needs {each['because']}" for each in tried)
        is_undefined = outcome == "undefined"
        outcomes.append(Undefined(f"{claim.name}: {because}") if is_undefined else outcome)
        entries.append(
            {"name": claim.name, "cell": scope.cell, "outcome": outcome, "values": _values(scope)}
            | {"because": because or "there is no other outcome", "rule": rule, "tried": tried}
            | _says(scope, outcome)
        )
    study.outcomes[claim.name] = outcomes
    return entries


def _check(scope: Scope, check: Check) -> Json:
    holds, because = _test(scope, check.require)
    return (
        {"name": check.name, "cell": scope.cell, "holds": bool(holds), "on_fail": check.on_fail}
        | {"values": _values(scope), "because": because, "rule": _one_line(check.require)}
        | _says(scope, spell(bool(holds)))
    )


def _report(study: Study, report: Report, kind: str, notes: list[Json]) -> Any:
    """A flag's or an estimate's value. Its reasons and wording go to `notes`."""
    entries = []
    for scope in scopes(study, report):
        frame = _run(scope, report.value)
        for cell, operand in _by_cell(scope, frame.value):
            value = condition(operand) if kind == "flag" else operand
            entries.append({"cell": cell, "value": to_json(value)})
            note = _says(scope, spell(value) if isinstance(value, bool) else "undefined")
            if isinstance(value, Undefined):
                note["because"] = value.cause
            elif kind == "flag" and not isinstance(frame.value, Series):
                note["because"] = explain(scope, frame)
            if note:
                rule = _one_line(report.value)
                notes.append({"kind": kind, "name": report.name, "cell": cell, "rule": rule} | note)
    return entries if entries[0]["cell"] else entries[0]["value"]


def _by_cell(scope: Scope, value: Operand) -> Iterator[tuple[Json, Operand]]:
    if isinstance(value, Series):
        for row, item in enumerate(value.values):
            yield scope.cell | value.index.params(row), item
    else:
        yield scope.cell, value


def _test(scope: Scope, expression: Expression) -> tuple[bool | None, str]:
    """Whether the rule holds (None if it is undefined), and why."""
    frame = _run(scope, expression)
    holds = condition(frame.value)
    return (
        (None, holds.cause)
        if isinstance(holds, Undefined)
        else (bool(holds), explain(scope, frame))
    )


def _run(scope: Scope, expression: Expression) -> Frame:
    try:
        return Interpreter(scope).run(expression)
    except CallshotError as error:
        # The freeze refuses such faults. Should one get past it, the run still gets its verdict.
        scope.pending.clear()
        return Frame(expression, 1, seen={expression.tree: Undefined(error.detail)})


def _values(scope: Scope) -> Json:
    single = Number | str | Record | Undefined
    return {name: to_json(v) for name, v in scope.values.items() if isinstance(v, single)}


def _says(scope: Scope, outcome: str) -> Json:
    wording = scope.rule.says.get(outcome) or scope.rule.says.get("")
    return {"says": wording} if wording else {}


def _one_line(expression: Expression) -> str:
    return " ".join(expression.text.split())
