"""A worker: Celery wakes it, and it claims and runs jobs until none is left for it.

Trials run in processes of their own, so a thread per slot is all that supervising them takes.
`callshot serve` embeds this same worker.
"""

import logging
import threading
from contextlib import suppress

from app.broker import celery_app
from app.client import Client
from app.core.errors import CallshotError
from app.core.protocol import WAKE_TASK, Claim, End, queue_name
from workers.host import Host
from workers.job import Attempt
from workers.reporter import Reporter

CHECK_IN_SECONDS = 5
_HANDOVER_SECONDS = 20  # how long finished results may wait for the service at shutdown

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, host: Host, client: Client) -> None:
        self._host, self._client = host, client
        self._stopping, self._giving_up = threading.Event(), threading.Event()
        self._busy: set[threading.Thread] = set()
        self._idle = threading.Condition()

    def start(self) -> None:
        """Raises if the service refuses the token. A service that is only down is waited for."""
        self._check_in(fatal=("unauthenticated", "forbidden"))
        for loop in (self._consume, self._keep_checking_in):
            threading.Thread(target=loop, name=loop.__name__, daemon=True).start()
        log.info("worker started", extra={"cores": self._host.cores})

    def stop(self) -> None:
        """Kills the trials in flight and hands their jobs back, so that others can take them."""
        self._stopping.set()
        with self._idle:
            if not self._idle.wait_for(lambda: not self._busy, _HANDOVER_SECONDS):
                self._giving_up.set()

    def _consume(self) -> None:
        while not self._stopping.is_set():
            try:
                self._run_celery()
            except Exception:
                log.exception("Celery failed")
            self._stopping.wait(1)

    def _run_celery(self) -> None:
        app = celery_app(self._host.settings.broker_url)
        app.set_default()  # where the pool's threads look tasks up

        @app.task(name=WAKE_TASK, shared=False)
        def wake() -> None:
            self._work("broker")

        app.WorkController(
            hostname=f"callshot@{self._host.instance}",
            queues=[queue_name(self._host.instance)],
            pool_cls="threads",
            concurrency=len(self._host.cores),
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    def _work(self, woken_by: str) -> None:
        with self._idle:
            self._busy.add(threading.current_thread())
        try:
            while not self._stopping.is_set() and (claim := self._claim()):
                self._attempt(claim, woken_by)
        except CallshotError as error:
            log.warning("no job claimed", extra={"cause": error.detail})
        finally:
            with self._idle:
                self._busy.discard(threading.current_thread())
                self._idle.notify_all()

    def _claim(self) -> Claim | None:
        presence = self._host.presence().model_dump()
        reply = self._client.post(f"/workers/{self._host.instance}/claims", presence, timeout=60)
        return Claim(**reply) if reply else None

    def _attempt(self, claim: Claim, woken_by: str) -> None:
        facts = {"study": claim.study, "run": claim.run, "attempt": claim.attempt}
        log.info(
            "attempt started", extra={**facts, "trials": len(claim.trials), "woken_by": woken_by}
        )
        reporter = Reporter(self._client, claim, self._giving_up)
        end: End | None = End(outcome="failed", detail="The worker failed. Its log has the cause.")
        try:
            end = Attempt(self._host, claim, reporter, self._stopping).run()
        finally:
            reporter.close(end)
        log.info("attempt ended", extra={**facts, "outcome": end.outcome if end else "finished"})

    def _keep_checking_in(self) -> None:
        while not self._stopping.wait(CHECK_IN_SECONDS):
            self._check_in()
            # So that a broker which is down, or silently cut off, slows runs and never stalls them.
            if len(self._busy) < len(self._host.cores):
                threading.Thread(target=self._work, args=["timer"], daemon=True).start()

    def _check_in(self, fatal: tuple[str, ...] = ()) -> None:
        presence = self._host.presence().model_dump()
        try:
            self._client.request(
                "PUT", f"/workers/{self._host.instance}", json=presence, timeout=10
            )
        except CallshotError as error:
            if error.code in fatal:
                raise
            log.warning("check-in failed", extra={"cause": error.detail})
        else:
            with suppress(OSError):  # for a container's health check
                (self._host.folder / "checked-in").touch()
