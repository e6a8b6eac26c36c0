"""The stored forms that hashes cover: ledger entries and result lines.

A hash is always taken over the stored bytes, so `sha256sum` can check it and no reader has to
serialise JSON the way we do.
"""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import orjson

GENESIS = "0" * 64


def canonical(value: object) -> str:
    """Compact JSON with sorted keys, and times in UTC."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS | orjson.OPT_UTC_Z).decode()


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def entry_line(
    study: str, seq: int, prev: str, at: datetime, kind: str, actor: str, data: Mapping[str, Any]
) -> str:
    """One ledger entry. Its hash is the `prev` of the next."""
    return canonical(
        {
            "study": study,
            "seq": seq,
            "prev": prev,
            "at": at,
            "kind": kind,
            "actor": actor,
            "data": data,
        }
    )


def result_line(params_json: str, metrics_json: str) -> str:
    return f'{{"metrics":{metrics_json},"params":{params_json}}}\n'


def results_digest(lines: Iterable[str]) -> str:
    """The hash of result lines, which must come in the grid's order."""
    return sha256("".join(lines))
