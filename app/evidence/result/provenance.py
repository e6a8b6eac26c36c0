"""Where a result came from: hashes, commits, hosts, times, and all that went wrong on the way."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from app.core.summary import disclosures, interruptions
from app.evidence import layout
from app.evidence.files import Evidence
from app.evidence.record import Entry, Json, RunRecord
from app.evidence.result.markdown import bullets, code, text
from app.evidence.wording import counted, moment, some

_ENVIRONMENTS_SHOWN = 3
_HOST = {
    "cpu": "{}",
    "system": "{}",
    "python": "Python {}",
    "threads": "threads per job: {}",
    "declared_watts": "declared power: {} W",
}
_INCIDENTS = {
    "refused": "{action} at {commit:.12} refused ({code})",
    "cancelled": "run {run} cancelled: {reason}",
    "resumed": "run {run} resumed: {reason}",
}


def facts(evidence: Evidence, run: RunRecord, decided: Entry, verdict: Json) -> Iterator[str]:
    frozen = evidence.record.versions[run.version]
    plan = frozen.data
    paths = ", ".join(map(code, plan["entries"])) or "none"
    rows = [
        ("Plan", f"{code(plan['path'])}, version {run.version}, SHA-256 {code(plan['sha256'])}"),
        ("Frozen", f"{moment(frozen.at)} at commit {code(plan['commit'])}. Frozen paths: {paths}"),
        ("Source", _source(run, plan["commit"])),
        (f"Run {run.id}", _execution(run, verdict)),
        *(("Environment", summary) for summary in _environments(evidence, run)),
        ("Results", f"SHA-256 {code(decided.data['results_sha256'])}"),
        ("Verdict", f"SHA-256 {code(decided.data['verdict_sha256'])}"),
        ("Ledger", f"entry {decided.seq:,} of {code(decided.study)}, hash {code(decided.hash)}"),
        *((name, text(fact)) for name, fact in disclosures(verdict)),
    ]
    yield bullets(f"**{name}:** {fact}" for name, fact in rows)
    stopped = [text(line) for line in interruptions(verdict)]
    if stopped:
        yield f"{counted(len(stopped), 'attempt was', 'attempts were')} interrupted:"
        yield bullets(stopped)
    elif not verdict["self_reported"]:
        yield "No attempt was interrupted."
    if before := list(incidents(evidence.record.entries[: decided.seq])):
        yield "Also on the record before this verdict:"
        yield bullets(before)


def incidents(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if entry.kind in _INCIDENTS:
            yield f"{moment(entry.at)}: {text(_INCIDENTS[entry.kind].format_map(entry.data))}"


def _source(run: RunRecord, freeze_commit: str) -> str:
    if run.commit == freeze_commit:
        return f"commit {code(run.commit)}, the freeze commit itself"
    changed = some([code(path) for path in run.accepted.data["changed"]], 5, ", ") or "nothing"
    return (
        f"commit {code(run.commit)}, which descends from the freeze and keeps the frozen text "
        f"and paths. It changes {changed}"
    )


def _execution(run: RunRecord, verdict: Json) -> str:
    starts, results = run.events["attempt_started"], run.events["results"]
    first, last = (starts or results)[0], results[-1]
    span = f"from {moment(first.at)} to {moment(last.at)}"
    if not starts:
        return f"accepted {moment(run.accepted.at)}; results uploaded {span}"
    hosts = some([code(host) for host in dict.fromkeys(entry.actor for entry in starts)], 10, ", ")
    wall = (datetime.fromisoformat(last.at) - datetime.fromisoformat(first.at)).total_seconds()
    cpu = f", {_duration(verdict['cpu_seconds'])} CPU" if verdict["cpu_seconds"] else ""
    files = len(run.events["artefact"])
    return (
        f"{counted(len(starts), 'attempt')} on {hosts}, {span} ({_duration(wall)} wall{cpu})"
        + f", leaving {counted(files, 'artefact')}" * bool(files)
    )


def _environments(evidence: Evidence, run: RunRecord) -> Iterator[str]:
    for sha256 in run.environments[:_ENVIRONMENTS_SHOWN]:
        host = evidence.json(layout.environment(sha256))
        known = [text(form.format(host[name])) for name, form in _HOST.items() if host.get(name)]
        yield "; ".join([*known, f"package versions in record {code(sha256[:12])}"])
    if len(run.environments) > _ENVIRONMENTS_SHOWN:
        yield f"{len(run.environments) - _ENVIRONMENTS_SHOWN:,} more, in the study's bundle"


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
