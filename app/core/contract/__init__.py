"""The YAML block of a preregistration: what runs, and how it is decided."""

from app.core.contract.execution import Resources, fill_command, parse_duration, parse_size
from app.core.contract.expression import Expression
from app.core.contract.grid import Block, Grid, Trial
from app.core.contract.model import Check, Claim, Contract, Report, Rule
from app.core.contract.parse import parse_contract

__all__ = [
    "Block",
    "Check",
    "Claim",
    "Contract",
    "Expression",
    "Grid",
    "Report",
    "Resources",
    "Rule",
    "Trial",
    "fill_command",
    "parse_contract",
    "parse_duration",
    "parse_size",
]
