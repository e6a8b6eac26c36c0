"""What a bundle shows its reader follows from the record, and it holds nothing else."""

import hashlib

from app.evidence import layout
from app.evidence.archive import Bundle
from app.evidence.crate import described_files
from app.evidence.files import Flaw
from app.evidence.report import derived_files
from app.evidence.steps.signatures import receipt
from app.evidence.wording import counted, some


def check_contents(bundle: Bundle) -> str:
    evidence = bundle.evidence
    seal = receipt(evidence, layout.SEAL).facts
    expected = {layout.CRATE, *described_files(evidence.record, seal["artefacts_below"])}
    # Some ZIP tools add an empty entry for each folder.
    present = {name for name, size in bundle.sizes.items() if size or not name.endswith("/")}
    if extra := sorted(present - expected):
        raise Flaw(f"Nothing in the record accounts for {some(extra)}.")
    for name in (layout.REPORT, layout.REPORT_PAGE, layout.CRATE, layout.GIT_PACK):
        digest = hashlib.sha256()
        for chunk in bundle.stream(name):
            digest.update(chunk)
        if digest.hexdigest() != seal["files"][name]:
            raise Flaw(f"{name} was edited after the export.")
    files = f"All {counted(len(present), 'file')} are accounted for."
    if seal["report_layout"] in range(1, layout.REPORT_LAYOUT):
        return f"{files} The report has an earlier layout: it is as signed, but not derived again."
    if seal["report_layout"] != layout.REPORT_LAYOUT:
        raise Flaw(f"The report has layout {seal['report_layout']}, which needs a newer Callshot.")
    for name, content in derived_files(evidence, seal["artefacts_below"]).items():
        if evidence.read(name) != content:
            raise Flaw(f"{name} does not say what the record says.")
    return f"{files} The report says what the record says."
