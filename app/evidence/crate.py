"""The RO-Crate 1.1 metadata, which tells an archive such as Zenodo what each file is."""

from collections import defaultdict
from pathlib import PurePosixPath

import orjson

from app.evidence import layout
from app.evidence.record import Json, Record
from app.evidence.steps.chain import signed_entries

_MEDIA_TYPES = {
    ".html": "text/html",
    ".json": "application/json",
    ".jsonl": "application/jsonl",
    ".md": "text/markdown",
    ".pem": "application/x-pem-file",
}


def described_files(record: Record, artefacts_below: int) -> dict[str, str]:
    """Every file that the bundle of this record holds, besides the metadata itself."""
    files = {
        layout.REPORT_PAGE: "The report, for a browser",
        layout.REPORT: "The report",
        layout.KEY: "The public key of the service",
        layout.LEDGER: "The study's hash-chained history",
        layout.SEAL: "The receipt for this export",
        layout.GIT_PACK: "The git objects that prove ancestry and the frozen paths",
    }
    for name, entry in signed_entries(record).items():
        files[name] = f"The receipt for entry {entry.seq} of the ledger ({entry.kind})"
    for number in record.versions:
        files[layout.plan(number)] = f"The frozen text of the plan, version {number}"
    for pin in record.pins:
        files[layout.used_plan(pin["study"])] = f"The plan of the used study {pin['study']}"
        files[layout.used_results(pin["study"])] = f"The results of the used study {pin['study']}"
    for run in record.runs.values():
        files[layout.results(run.id)] = f"The results of {run.kind} run {run.id}"
        files |= {layout.environment(sha256): "An environment" for sha256 in run.environments}
        if run.verdict:
            files[layout.verdict(run.id)] = f"The verdict of {run.kind} run {run.id}"
    names = defaultdict(list)
    for entry in record.of_kind("artefact"):
        names[entry.data["sha256"]].append(f"{entry.data['name']} (run {entry.data['run']})")
    for sha256 in record.artefacts(artefacts_below):
        files[layout.artefact(sha256)] = "; ".join(names[sha256])
    return files


def crate(record: Record, title: str, outcome: str, artefacts_below: int) -> bytes:
    files = described_files(record, artefacts_below)
    descriptor = {
        "@id": layout.CRATE,
        "@type": "CreativeWork",
        "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
        "about": {"@id": "./"},
    }
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": title,
        "identifier": record.study,
        "description": f"The record of the preregistered study {record.study}. {outcome} "
        "Check it offline with `callshot verify`.",
        "datePublished": record.entries[-1].at[:10],
        "license": "As stated by the study's authors where they deposit this record.",
        "mainEntity": {"@id": layout.REPORT_PAGE},
        "hasPart": [{"@id": name} for name in files],
    }
    graph = [descriptor, root, *map(_file, files, files.values())]
    content = {"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": graph}
    return orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _file(name: str, description: str) -> Json:
    media_type = _MEDIA_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
    return {"@id": name, "@type": "File", "name": description, "encodingFormat": media_type}
