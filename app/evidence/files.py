"""A study's evidence, read alike from a bundle and from a live database."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import orjson

from app.core.contract import Contract, Grid, parse_contract
from app.core.document import read_document
from app.core.errors import CallshotError
from app.core.metrics import Metrics
from app.evidence import layout
from app.evidence.record import Entry, Json, Record, RunRecord


class Flaw(CallshotError):
    """The evidence does not hold."""

    def __init__(self, detail: str) -> None:
        super().__init__("hash_mismatch", detail)


@dataclass
class Evidence:
    files: Mapping[str, bytes]
    """By their names in the bundle, without the artefacts and git objects, which may be large."""
    read_artefact: Callable[[str], Iterable[bytes]]
    _contracts: dict[str, Contract | None] = field(default_factory=dict)
    _rows: dict[str, list[Json]] = field(default_factory=dict)

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise Flaw(f"{name} is missing.")
        return self.files[name]

    def json(self, name: str) -> Json:
        content: Json = orjson.loads(self.read(name))
        return content

    def lines(self, name: str) -> list[bytes]:
        return self.read(name).splitlines(keepends=True)

    @cached_property
    def record(self) -> Record:
        lines = self.lines(layout.LEDGER)
        if not lines:
            raise Flaw("The ledger is empty.")
        return Record([Entry.parse(line.removesuffix(b"\n")) for line in lines])

    def contract(self, plan: str) -> Contract | None:
        if plan not in self._contracts:
            self._contracts[plan] = parse_contract(read_document(self.read(plan)))
        return self._contracts[plan]

    def required_contract(self, plan: str) -> Contract:
        contract = self.contract(plan)
        if contract is None:
            raise Flaw(f"{plan} has no contract, so it can have no verdict.")
        return contract

    def grid(self, run: RunRecord) -> Grid:
        contract = self.contract(layout.plan(run.version))
        if contract is None:
            return Grid([])
        return contract.pilot if run.kind == "pilot" else contract.registered

    def rows(self, results: str) -> list[Json]:
        if results not in self._rows:
            self._rows[results] = [orjson.loads(line) for line in self.lines(results)]
        return self._rows[results]

    def metrics(self, results: str) -> list[Metrics]:
        return [row["metrics"] for row in self.rows(results)]
