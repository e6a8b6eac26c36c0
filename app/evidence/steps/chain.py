"""The ledger is one unbroken chain, and every receipt names a place on it."""

from app.core.ledger import GENESIS
from app.evidence import layout
from app.evidence.files import Evidence, Flaw
from app.evidence.record import Entry, Record
from app.evidence.steps.signatures import Receipt, Trust, receipt
from app.evidence.wording import counted, moment


def check_chain(evidence: Evidence, trust: Trust) -> str:
    record = evidence.record
    _require_links(record)
    for name, entry in signed_entries(record).items():
        _require_vouches(record, receipt(evidence, name), entry)
    seal = receipt(evidence, layout.SEAL)
    if _named_entry(record, seal) is not record.entries[-1]:
        raise Flaw("The ledger goes on past the head that was signed at export.")
    for held in trust.receipts:
        _named_entry(record, held, f"Your receipt {held.name}")
    refusals = counted(len(record.of_kind("refused")), "refusal")
    yours = f" It holds your {counted(len(trust.receipts), 'receipt')}." if trust.receipts else ""
    return (
        f"{counted(len(record.entries), 'entry', 'entries')}, with {refusals}, are unbroken up to "
        f"the head signed on {moment(seal.facts['at'])}.{yours}"
    )


def signed_entries(record: Record) -> dict[str, Entry]:
    """The entries that got a receipt when they were written, by that receipt's file."""
    return {
        **{layout.plan_receipt(number): entry for number, entry in record.versions.items()},
        **{layout.verdict_receipt(run.id): entry for run, entry in record.decided},
    }


def _require_links(record: Record) -> None:
    previous = GENESIS
    for seq, entry in enumerate(record.entries, 1):
        if entry.seq != seq:
            raise Flaw(
                f"Line {seq} of the ledger holds entry {entry.seq}: "
                "entries were removed or reordered."
            )
        if entry.prev != previous:
            raise Flaw(
                f"Entry {seq} does not follow from the line above, which was changed or replaced."
            )
        if entry.study != record.study:
            raise Flaw(f"Entry {seq} belongs to the study {entry.study}, not {record.study}.")
        previous = entry.hash


def _named_entry(record: Record, signed: Receipt, title: str | None = None) -> Entry:
    title, facts = title or signed.name, signed.facts
    seq = facts["ledger"]["seq"]
    if facts["study"] != record.study:
        raise Flaw(f"{title} is for the study {facts['study']}, not {record.study}.")
    if not 1 <= seq <= len(record.entries):
        raise Flaw(
            f"{title} names entry {seq}, but the ledger ends at entry {len(record.entries)}: "
            "its end was cut off, or this copy is older than the receipt."
        )
    entry: Entry = record.entries[seq - 1]
    if entry.hash != facts["ledger"]["head"]:
        raise Flaw(
            f"{title} names another entry {seq} than the ledger holds: "
            "history was rewritten after that receipt was issued."
        )
    plan = record.versions[facts["version"]].data
    subject = {"name": plan["path"], "digest": {"sha256": plan["sha256"]}}
    if (signed.subject, facts["freeze_commit"]) != (subject, plan["commit"]):
        raise Flaw(f"{title} names another plan than version {facts['version']} in the ledger.")
    return entry


def _require_vouches(record: Record, signed: Receipt, entry: Entry) -> None:
    stated = {"event": entry.kind, **(entry.data if entry.kind == "verdict" else {})}
    if _named_entry(record, signed) is not entry or not stated.items() <= signed.facts.items():
        raise Flaw(f"{signed.name} does not say what entry {entry.seq} of the ledger says.")
