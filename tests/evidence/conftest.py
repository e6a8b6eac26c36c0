from types import SimpleNamespace

import pytest

from tests.evidence.eventful import live_through
from tests.evidence.forgery import Forgery
from tests.harness import Lab, Project


def _download(lab, path, slug="study", **query):
    reply = lab.admin.get(f"studies/{slug}/bundle", params=query)
    assert reply.is_success, reply.text
    path.write_bytes(reply.content)
    return path


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """Shared, so tests only read it."""
    folder = tmp_path_factory.mktemp("eventful")
    with Lab.in_process(folder / "home", Project(folder / "project")) as lab:
        receipt = live_through(lab)
        yield SimpleNamespace(lab=lab, receipt=receipt, bundle=_download(lab, folder / "study.zip"))


@pytest.fixture
def forgery(eventful, tmp_path):
    """A copy of the eventful study's bundle, with the key that signed it."""
    return Forgery(eventful.bundle, tmp_path / "forged.zip", eventful.lab.backend.key)


@pytest.fixture
def export(tmp_path):
    return lambda lab, slug="study", **query: _download(
        lab, tmp_path / f"{slug}.zip", slug, **query
    )
