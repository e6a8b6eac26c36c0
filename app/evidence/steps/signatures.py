"""Who signed the receipts."""

import hashlib
from dataclasses import dataclass
from typing import Self

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError

from app.core.receipts import PAYLOAD_TYPE, PREDICATE_TYPE, STATEMENT_TYPE
from app.evidence import layout
from app.evidence.files import Evidence, Flaw
from app.evidence.record import Json
from app.evidence.wording import counted


@dataclass(frozen=True)
class Receipt:
    name: str
    envelope: Envelope
    subject: Json
    facts: Json

    @classmethod
    def parse(cls, name: str, content: bytes) -> Self:
        """Takes an envelope, or an answer of the service that has one under `receipt`."""
        try:
            saved = orjson.loads(content)
            envelope = Envelope.from_dict(saved.get("receipt", saved))
            statement = orjson.loads(envelope.payload)
            types = envelope.payload_type, statement["_type"], statement["predicateType"]
            (subject,) = statement["subject"]
            facts = dict(statement["predicate"])
        except (AttributeError, FormatError, KeyError, TypeError, ValueError):
            raise Flaw(f"{name} is not a receipt: a DSSE envelope in JSON.") from None
        if types != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE):
            raise Flaw(f"{name} is not a Callshot receipt of a kind that this release knows.")
        return cls(name, envelope, subject, facts)

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        # Key ids are ignored: DSSE makes them a hint, and libraries differ in how they derive them.
        for signature in self.envelope.signatures.values():
            try:
                key.verify(bytes.fromhex(signature.signature), self.envelope.pae())
            except InvalidSignature:
                continue
            return True
        return False


@dataclass(frozen=True)
class Trust:
    """What the reader knows from elsewhere."""

    fingerprint: str | None = None
    receipts: tuple[Receipt, ...] = ()

    @property
    def confirms_signer(self) -> bool:
        return bool(self.fingerprint or self.receipts)


def public_key(name: str, pem: bytes) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(pem)
    except (UnsupportedAlgorithm, ValueError):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Flaw(f"{name} is not an Ed25519 public key in PEM form.")
    return key


def fingerprint(key: Ed25519PublicKey) -> str:
    """What `sha256sum` prints for the key's file as the service writes it."""
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(key.public_bytes(*form)).hexdigest()


def signer(evidence: Evidence) -> Ed25519PublicKey:
    return public_key(layout.KEY, evidence.read(layout.KEY))


def receipt(evidence: Evidence, name: str) -> Receipt:
    return Receipt.parse(name, evidence.read(name))


def check_signatures(evidence: Evidence, trust: Trust) -> str:
    key = signer(evidence)
    if trust.fingerprint not in (None, fingerprint(key)):
        raise Flaw(
            f"The signer is another key than the one you gave: {fingerprint(key)}, "
            f"not {trust.fingerprint}."
        )
    for held in trust.receipts:
        if not held.is_signed_by(key):
            raise Flaw(f"Your receipt {held.name} was signed by another key than this record.")
    names = [name for name in evidence.files if name.startswith("receipts/")]
    for name in names:
        if not receipt(evidence, name).is_signed_by(key):
            raise Flaw(f"The signature of {name} is not valid for {layout.KEY}.")
    seal = receipt(evidence, layout.SEAL).facts
    if seal["event"] != "export":
        raise Flaw(f"{layout.SEAL} is not the receipt of an export.")
    if seal["format"] != layout.FORMAT:
        raise Flaw(f"The bundle has format {seal['format']}, which needs a newer Callshot.")
    return f"{counted(len(names), 'receipt')} signed by the key {fingerprint(key)}."
