"""A service on loopback, and the one HTTP client that both sides are timed with."""

import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import orjson

from benchmarks.measuring import resident_bytes, seconds
from tests.harness import eventually, free_port

TRIALS = 5_000
CURVES, CURVE_POINTS, POINTS_PER_REQUEST = 4, 25_000, 1_000
UPLOAD_BYTES = 100 * 10**6
TOP = 100
_SETTLING_SECONDS = 2


class Side:
    """Subclasses give `launch`, which starts the process, and `first_request`."""

    def __init__(self, scratch, new_database):
        self._scratch, self._new_database = scratch, new_database
        self.process = None

    def start(self):
        """Starts afresh, and returns the seconds to the first answer from the empty database."""
        self.close()
        self.folder, port = Path(tempfile.mkdtemp(dir=self._scratch)), free_port()
        self.database_url = self._new_database(self.folder)
        self.http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)

        def answers():
            assert self.process.poll() is None, self.process.output
            with suppress(httpx2.TransportError, FileNotFoundError):
                return self.first_request().is_success

        start = time.perf_counter()
        self.process = self.launch(port)
        eventually(answers, seconds=180, every=0.01)
        return time.perf_counter() - start

    def close(self):
        if self.process:
            self.process.kill_group()

    def cold_start(self):
        return statistics.median(self.start() for _ in range(3))

    def idle_memory(self):
        time.sleep(_SETTLING_SECONDS)
        return resident_bytes(self.process.pid)

    def request(self, method, path, body=None, **options):
        """Encoded now, so that no clock includes that."""
        if body is not None:
            options |= {"content": orjson.dumps(body)}
            options |= {"headers": {"Content-Type": "application/json"}}
        return self.http.build_request(method, path, **options)

    def send(self, *requests):
        """Returns the replies, read to their last byte."""
        replies = [self.http.send(request) for request in requests]
        assert all(reply.is_success for reply in replies), replies[-1].text
        return replies

    def call(self, method, path, body=None):
        return self.send(self.request(method, path, body))[0].json()

    def time_each(self, requests):
        return statistics.median(seconds(self.send, request) for request in requests)

    def time_reading(self, requests, repeats, extract, expected):
        """The first round is left out of the time, and must give the expected answer."""
        found = [item for reply in self.send(*requests) for item in extract(reply.json())]
        assert found == expected, "The service gave a wrong answer."
        return statistics.median(seconds(self.send, *requests) for _ in range(repeats))


def best_scores(rows):
    """What both sides must answer to the filtered and sorted query."""
    kept = [row["score"] for row in rows if row["arm"] == "ours" and row["loss"] < 0.5]
    return sorted(kept, reverse=True)[:TOP]
