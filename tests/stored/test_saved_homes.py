"""What a release stored opens whole in this one, with the same hashes and verdicts.

Each `home-VERSION.tar.gz` is a home that lived through `tests/evidence/eventful.py`, with the
answers that its service gave. To add one: `python -m tests.stored.test_saved_homes VERSION`.
"""

import json
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.evidence.eventful import CONFIRMATORY, REPLICATION, WEIGHTS, live_through
from tests.harness import Lab, Project

HERE = Path(__file__).parent
ASKED = (
    "studies/study/verdict",
    "studies/study/ledger",
    f"runs/{REPLICATION}/verdict",
    f"runs/{CONFIRMATORY}/trials",
    f"runs/{CONFIRMATORY}/artefacts",
)


def give_test_key(home):
    """Made from zeros, so that no private key has to be committed."""
    pem = Ed25519PrivateKey.from_private_bytes(bytes(32)).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (home / "signing-key.pem").write_bytes(pem)


@pytest.mark.parametrize("saved", sorted(HERE.glob("home-*.tar.gz")), ids=lambda path: path.name)
def test_a_saved_home_upgrades_to_the_same_answers_and_passes_an_audit(saved, home, callshot):
    with tarfile.open(saved) as archive:
        archive.extractall(home, filter="data")
    give_test_key(home)
    callshot.run("token", "recover")

    lab = callshot.serve()

    for path, answer in json.loads((home / "answers.json").read_text()).items():
        assert lab.get(path) == answer, path
    weights = lab.admin.get(f"runs/{CONFIRMATORY}/artefacts/arm=ours,seed=0/weights.bin")
    assert weights.content == WEIGHTS
    assert "Studies audited: 2. Failed: 0." in callshot.run("audit").stdout


def save(version, folder):
    home = folder / "home"
    home.mkdir()
    give_test_key(home)
    with Lab.in_process(home, Project(folder / "project")) as lab:
        live_through(lab)
        (home / "answers.json").write_text(json.dumps({path: lab.get(path) for path in ASKED}))
    with closing(sqlite3.connect(home / "callshot.db", isolation_level=None)) as database:
        database.execute("UPDATE repositories SET url = '/gone.git', identity = '/gone'")
        database.execute("VACUUM")
    with tarfile.open(HERE / f"home-{version}.tar.gz", "w:gz") as archive:
        for name in ("answers.json", "artefacts", "callshot.db", "mirrors"):
            archive.add(home / name, name)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        save(sys.argv[1], Path(scratch))
