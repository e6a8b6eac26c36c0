"""Carries an attempt's output to the service, in order, through any outage.

Reports leave from a thread of their own. Each one renews the lease, so the lease outlives a long
trial, a slow checkout or a large upload.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random_exponential

from app.client import Client
from app.core.errors import CallshotError
from app.core.protocol import LEASE_HEADER, Claim, End, Order, Report, TrialCurve, TrialResult

HEARTBEAT_SECONDS = 1
MAX_LOG_CHARACTERS = 10_000_000
_LOG_TAIL_CHARACTERS = 100_000
_REPORT_BYTES = 4_000_000

T = TypeVar("T")
log = logging.getLogger(__name__)


class Point(NamedTuple):
    position: int
    name: str
    step: int
    value: float


class Environment(NamedTuple):
    facts: dict[str, Any]


class Reporter:
    def __init__(self, client: Client, claim: Claim, giving_up: threading.Event) -> None:
        self.order: Order = "continue"
        self.headers = {LEASE_HEADER: claim.lease}
        self._client, self._claim, self._giving_up = client, claim, giving_up
        self._outbox: deque[str | Point | Environment | TrialResult | End] = deque()
        self._urgent = threading.Event()
        self._closed = False
        self._log_queued = self._log_sent = 0
        self._log_tail = ""
        self._thread = threading.Thread(target=self._deliver, name="reporter", daemon=True)
        self._thread.start()

    def add(self, item: Point | Environment) -> None:
        self._outbox.append(item)

    def add_result(self, result: TrialResult) -> None:
        self._outbox.append(result)
        self._urgent.set()

    def add_log(self, text: str) -> None:
        text = text.replace("\0", "\N{REPLACEMENT CHARACTER}")
        if self._log_queued < MAX_LOG_CHARACTERS:
            self._log_queued += len(text)
            self._outbox.append(text)
        else:
            self._log_tail = (self._log_tail + text)[-_LOG_TAIL_CHARACTERS:]

    def add_artefact(self, name: str, path: Path) -> None:
        self.patiently(lambda: self._client.put_artefact(self._claim.run, name, path, self.headers))

    def close(self, end: End | None) -> None:
        """Returns when everything has been delivered, or can no longer be."""
        if end:
            if self._log_tail:
                self._outbox.append(
                    f"\n[callshot: the log is too long; its end:]\n{self._log_tail}"
                )
            self._outbox.append(end)
        self._closed = True
        self._urgent.set()
        self._thread.join()

    def patiently(self, request: Callable[[], T]) -> T:
        """Repeats a request for as long as the fault is the service's."""
        retrying = Retrying(
            retry=retry_if_exception(lambda e: isinstance(e, CallshotError) and e.status >= 500),
            wait=wait_random_exponential(0.1, max=min(2, self._claim.lease_seconds / 4)),
            stop=lambda _: self._giving_up.is_set() or self.order == "kill",
            before_sleep=self._note_retry,
            reraise=True,
        )
        return retrying(request)

    def _deliver(self) -> None:
        interval = min(HEARTBEAT_SECONDS, self._claim.lease_seconds / 4)
        try:
            while self._outbox or not self._closed:
                self._urgent.wait(interval)
                self._urgent.clear()
                if self._outbox or not self._closed:
                    self._send(self._next_report())
        except Exception as error:
            # The lease is gone, so whatever the trials go on to compute would be refused.
            self._warn("attempt dropped", error)
            self.order = "kill"

    def _send(self, report: Report) -> None:
        path, body = f"/runs/{self._claim.run}/reports", report.model_dump_json()
        headers = {**self.headers, "Content-Type": "application/json"}
        reply = self.patiently(
            lambda: self._client.request("POST", path, content=body, headers=headers)
        )
        self.order = reply.json()["order"]

    def _next_report(self) -> Report:
        report, size = Report(log_offset=self._log_sent), 0
        curves: dict[tuple[int, str], TrialCurve] = {}
        while self._outbox and size < _REPORT_BYTES:
            match item := self._outbox.popleft():
                case Point(position, name, step, value):
                    if (position, name) not in curves:
                        curves[position, name] = TrialCurve.model_construct(
                            position=position, name=name, steps=[], values=[]
                        )
                    curves[position, name].steps.append(step)
                    curves[position, name].values.append(value)
                    size += 40
                case TrialResult():
                    report.results.append(item)
                    size += len(str(item.metrics))
                case str():
                    report.log += item
                    size += len(item)
                case Environment(facts):
                    report.environment = facts
                case End():
                    report.end = item
        if self._outbox and size >= _REPORT_BYTES:
            self._urgent.set()
        report.curves = list(curves.values())
        self._log_sent += len(report.log)
        return report

    def _note_retry(self, state: RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            self._warn("retrying until the service recovers", state.outcome.exception())

    def _warn(self, event: str, cause: object) -> None:
        log.warning(event, extra={"attempt": self._claim.attempt, "cause": str(cause)})
