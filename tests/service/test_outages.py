"""The service, when its database or a remote lets it down."""

from concurrent.futures import ThreadPoolExecutor

from filelock import FileLock
from sqlalchemy import event

from app.api import common
from tests.harness import EXTERNAL, Lab, eventually, ok, refused
from tests.service.support import ROWS

DATABASES = ["sqlite"]


def test_a_database_outage_is_a_503_and_needs_no_restart(home, project, postgres, postgresql_url):
    with Lab.in_process(home, project, database_url=postgresql_url) as lab:
        run = lab.start(EXTERNAL)
        postgres.stop()
        try:
            refused(lab.anonymous.get("/healthz"), "unavailable")
            refused(lab.try_upload(run, ROWS), "unavailable")
            refused(lab.researcher.post(f"runs/{run}/points", json=[0] * 50_000), "unavailable")
        finally:
            postgres.start()
        assert lab.upload(run, ROWS)["accepted"] == 4


def test_a_full_database_says_so_and_stores_no_part_of_the_batch(lab):
    run, engine = lab.start(EXTERNAL), lab.backend.database.engine

    @event.listens_for(engine, "checkout")
    def fill_the_disk(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    rows = [row | {f"note {n}": "a" * 4000 for n in range(9)} for row in ROWS]
    refused(lab.try_upload(run, rows), "storage_full")
    assert (lab.verdict()["progress"]["done"], len(lab.ledger())) == (0, 2)


def test_submissions_that_wait_on_a_hung_remote_starve_no_heartbeat(lab, project):
    lab.start()
    job, commit = lab.worker().claim(), project.head
    with ThreadPoolExecutor(40) as clients, FileLock(lab.home / "mirrors/1.git.lock"):
        for _ in range(40):  # as many as Starlette has threads
            clients.submit(lab.try_submit, commit)
        eventually(lambda: common._REMOTE_THREADS.borrowed_tokens == 40)
        assert ok(job.report()) == {"order": "continue"}
