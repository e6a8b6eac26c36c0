"""What a ledger says happened, sorted into versions of the plan and runs."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import orjson

Json = dict[str, Any]


class Entry(NamedTuple):
    study: str
    seq: int
    prev: str
    at: str
    kind: str
    actor: str
    data: Json
    hash: str

    @classmethod
    def parse(cls, line: bytes) -> Self:
        return cls(**orjson.loads(line), hash=hashlib.sha256(line).hexdigest())


@dataclass
class RunRecord:
    accepted: Entry
    events: defaultdict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    """The run's later entries, by their kind."""

    @property
    def id(self) -> int:
        return int(self.accepted.data["run"])

    @property
    def kind(self) -> str:
        return str(self.accepted.data["kind"])

    @property
    def version(self) -> int:
        return int(self.accepted.data["version"])

    @property
    def commit(self) -> str:
        return str(self.accepted.data["commit"])

    @property
    def verdict(self) -> Entry | None:
        return next(iter(self.events["verdict"]), None)

    @property
    def is_abandoned(self) -> bool:
        return bool(self.events["run_abandoned"])

    @property
    def positions(self) -> list[int]:
        """The trials that have a result, in the grid's order."""
        return sorted(trial for batch in self.events["results"] for trial in batch.data["trials"])

    @property
    def environments(self) -> list[str]:
        hashes = (ended.data["environment"] for ended in self.events["attempt_ended"])
        return list(dict.fromkeys(filter(None, hashes)))


class Record:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.study = entries[0].study
        self.versions = {e.data["version"]: e for e in self.of_kind("frozen", "amended")}
        self.runs = {e.data["run"]: RunRecord(e) for e in self.of_kind("run_accepted")}
        for entry in entries:
            if entry.kind != "run_accepted" and (run := self.runs.get(entry.data.get("run"))):
                run.events[entry.kind].append(entry)

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind in kinds]

    @property
    def confirmatory(self) -> RunRecord | None:
        counting = (run for run in self.runs.values() if not run.is_abandoned)
        return next((run for run in counting if run.kind == "confirmatory"), None)

    @property
    def decided(self) -> list[tuple[RunRecord, Entry]]:
        """Each run that has a verdict, with the entry that records it."""
        return [(run, run.verdict) for run in self.runs.values() if run.verdict]

    @property
    def commits(self) -> list[str]:
        """Each freeze and source commit, starting with the first freeze."""
        frozen = [version.data["commit"] for version in self.versions.values()]
        return list(dict.fromkeys([*frozen, *(run.commit for run in self.runs.values())]))

    @property
    def pins(self) -> Iterable[Json]:
        """Each study that some version `uses`, as that freeze pinned it."""
        return (pin for version in self.versions.values() for pin in version.data["uses"].values())

    def artefacts(self, below: float = float("inf")) -> dict[str, int]:
        """The size of each distinct artefact smaller than `below`, by its SHA-256."""
        files = (entry.data for entry in self.of_kind("artefact"))
        return {file["sha256"]: file["size"] for file in files if file["size"] < below}
