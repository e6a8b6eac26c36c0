"""The ledger replayed against the rules of a study's life."""

from app.evidence import layout
from app.evidence.files import Evidence, Flaw
from app.evidence.record import Entry, Record, RunRecord
from app.evidence.wording import moment

_NEVER = float("inf")


def check_order(evidence: Evidence) -> str:
    """Order is the place in the chain. Times are only shown, since a clock may be set back."""
    record = evidence.record
    _require_versions(record)
    if len(record.of_kind("run_accepted")) != len(record.runs):
        raise Flaw("Two runs in the ledger have the same number.")
    for entry in record.entries:
        if "run" in entry.data:
            run = record.runs.get(entry.data["run"])
            if run is None or entry.seq < run.accepted.seq:
                raise Flaw(f"Entry {entry.seq} belongs to a run that had not been accepted.")
    for run in record.runs.values():
        _require_accepted_plan(evidence, run)
        _require_attempts(run)
        _require_one_ending(run)
        _require_no_second_try(record, run)
    run = record.confirmatory
    first = run and next(iter(run.events["attempt_started"] or run.events["results"]), None)
    if not run or not first:
        return "No confirmatory trial has started."
    frozen = record.versions[run.version]
    return (
        f"Version {run.version} was frozen on {moment(frozen.at)} (entry {frozen.seq}), before "
        f"the first trial of the one confirmatory run on {moment(first.at)} (entry {first.seq})."
    )


def stand_ins(run: RunRecord) -> list[Entry]:
    """Under `on_crash: missing`, the service records nulls just after the attempt that crashed."""
    crashes = {
        (ended.seq + 1, ended.data["attempt"], ended.data["trial"])
        for ended in run.events["attempt_ended"]
        if ended.data["outcome"] == "crashed"
    }
    results = run.events["results"]
    return [e for e in results if (e.seq, e.data["attempt"], *e.data["trials"]) in crashes]


def _require_versions(record: Record) -> None:
    versions = record.of_kind("frozen", "amended")
    expected = [("amended" if n else "frozen", n + 1) for n in range(len(versions))]
    if [(v.kind, v.data["version"]) for v in versions] != expected or versions[0].seq != 1:
        raise Flaw("The ledger does not start with one freeze, followed by numbered amendments.")


def _require_accepted_plan(evidence: Evidence, run: RunRecord) -> None:
    frozen = (n for n, entry in evidence.record.versions.items() if entry.seq < run.accepted.seq)
    if run.version != max(frozen):
        raise Flaw(f"Run {run.id} was accepted before its plan was frozen, or for an outdated one.")
    contract = evidence.contract(layout.plan(run.version))
    if run.accepted.data["external"] != (contract is None or contract.external):
        raise Flaw(f"Run {run.id} and its plan disagree on whether results are self-reported.")


def _require_attempts(run: RunRecord) -> None:
    if run.accepted.data["external"]:
        return
    started = {entry.data["attempt"]: entry.seq for entry in run.events["attempt_started"]}
    ended = {entry.data["attempt"]: entry.seq for entry in run.events["attempt_ended"]}
    nulls = {entry.seq for entry in stand_ins(run)}
    for entry in [*run.events["results"], *run.events["artefact"]]:
        attempt = entry.data["attempt"]
        is_live = started.get(attempt, _NEVER) < entry.seq < ended.get(attempt, _NEVER)
        if not is_live and entry.seq not in nulls:
            raise Flaw(f"Entry {entry.seq} reports for run {run.id} outside any of its attempts.")


def _require_one_ending(run: RunRecord) -> None:
    endings = [*run.events["verdict"], *run.events["run_abandoned"]]
    if len(endings) > 1 or (run.kind == "pilot" and endings):
        raise Flaw(f"Run {run.id} has a verdict too many, or was abandoned when it could not be.")
    if endings and any(batch.seq > endings[0].seq for batch in run.events["results"]):
        raise Flaw(f"Run {run.id} has results that came after its end.")
    has_results = len(run.events["results"]) > len(stand_ins(run))
    if run.is_abandoned and (
        has_results or run.events["artefact"] or run.accepted.data["external"]
    ):
        raise Flaw(f"Run {run.id} was abandoned after it had started to report: a second try.")


def _require_no_second_try(record: Record, run: RunRecord) -> None:
    if run.kind == "confirmatory":
        freed = run.events["run_abandoned"][0].seq if run.is_abandoned else _NEVER
        rivals = [other.accepted for other in record.runs.values() if other.kind == run.kind]
        for entry in [*rivals, *record.versions.values()]:
            if run.accepted.seq < entry.seq < freed:
                what = "amends the plan" if entry.kind == "amended" else "accepts a second try"
                raise Flaw(f"Entry {entry.seq} {what} after the confirmatory run {run.id} began.")
    elif run.kind != "pilot":
        decided = record.confirmatory and record.confirmatory.verdict
        if run.kind != "replication" or not decided or decided.seq > run.accepted.seq:
            raise Flaw(f"Run {run.id} is no pilot, yet came before the confirmatory verdict.")
