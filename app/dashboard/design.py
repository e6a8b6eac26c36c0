"""What a contract's rules say about how to show it: its arms, repeats and leading metric."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from app.core.contract import Contract, Expression, Grid, Rule


class Roles(NamedTuple):
    """Each factor splits the results into panels, names the rows, or repeats a row's trial."""

    panels: list[str]
    arm: str | None
    repeats: list[str]


def roles(contract: Contract, grid: Grid, columns: Sequence[str] = ()) -> Roles:
    """`columns` overrides the repeats."""
    selected = Counter(node.arg for node in _nodes(contract) if isinstance(node, ast.keyword))
    named = {
        *selected,
        *(node.value for node in _nodes(contract) if isinstance(node, ast.Constant)),
        *(factor for rule in contract.rules for factor in (*rule.where, *rule.each)),
    }

    def is_repeat(factor: str) -> bool:
        """A seed, or a counter that no rule looks at. A pilot's own factors are what it tunes."""
        if "seed" in factor.lower():
            return True
        is_ignored = factor not in named and factor in contract.registered.factors
        return is_ignored and all(_counts(b.grid[factor]) for b in grid.blocks if factor in b.grid)

    repeats = [f for f in grid.factors if (f in columns if columns else is_repeat(f))]
    others = [factor for factor in grid.factors if factor not in repeats]

    def is_compared(factor: str) -> tuple[bool, int, bool, int]:
        levels = grid.levels(factor)
        is_tuned = factor not in contract.registered.factors
        return is_tuned, selected[factor], isinstance(levels[0], str), len(levels)

    arm = max(others, key=is_compared, default=None)
    return Roles([factor for factor in others if factor != arm], arm, repeats)


def uses_population_sd(contract: Contract) -> bool:
    """As the RESULT section does, unless the rules themselves use the other kind."""
    names = {node.id for node in _nodes(contract) if isinstance(node, ast.Name)}
    return "pstdev" in names or "stdev" not in names


def leading_metric(contract: Contract, metrics: Sequence[str]) -> str | None:
    """The first of `metrics` that the verdict reads, or else just the first."""
    verdict = (claim for claim in contract.claims if claim.name == "verdict")
    read = {name for claim in verdict for name in names_read(contract, claim)}
    return min(metrics, key=lambda metric: metric not in read, default=None)


def thresholds(rule: Rule, name: str) -> list[float]:
    """The numbers that the rule compares the interval `name` with, as in `d.low > -0.3`."""
    found = set()
    for node in (node for each in rule.expressions for node in ast.walk(each.tree)):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        if any(isinstance(s, ast.Attribute) and getattr(s.value, "id", "") == name for s in sides):
            for side in sides:
                with suppress(ValueError, TypeError, OverflowError):
                    found.add(float(ast.literal_eval(side)))
    return sorted(found)


def definitions(contract: Contract, rule: Rule) -> dict[str, Expression]:
    """The `let` expressions that the rule depends on."""
    lets, read = {**contract.let, **rule.let}, names_read(contract, rule)
    return {name: v for name, v in lets.items() if name in read and isinstance(v, Expression)}


def names_read(contract: Contract, rule: Rule) -> set[object]:
    """Names and constants in the rule, and in the `let` expressions that it depends on."""
    lets, pending = {**contract.let, **rule.let}, list(rule.expressions)
    names: set[object] = set()
    while pending:
        for node in ast.walk(pending.pop().tree):
            if isinstance(node, ast.Constant):  # as in metric("val/loss")
                names.add(node.value)
            elif isinstance(node, ast.Name) and node.id not in names:
                names.add(node.id)
                if isinstance(definition := lets.get(node.id), Expression):
                    pending.append(definition)
    return names


def _nodes(contract: Contract) -> Iterator[ast.AST]:
    return (node for expression in contract.expressions() for node in ast.walk(expression.tree))


def _counts(levels: Sequence[object]) -> bool:
    first = levels[0]
    return type(first) is int and list(levels) == list(range(first, first + len(levels)))
