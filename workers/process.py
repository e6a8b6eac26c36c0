"""Starts the launcher in its own process group, listens to it, and leaves nothing of it behind."""

import codecs
import json
import os
import selectors
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from workers import launcher

_READ_BYTES = 2**20


class TrialProcess:
    def __init__(
        self,
        python: Path,
        checkout: Path,
        variables: Mapping[str, str],
        on_output: Callable[[str], None],
    ) -> None:
        self._channel, theirs = socket.socketpair()
        watched, self._lifeline = os.pipe()
        self._output, printed = os.pipe()
        self._process = subprocess.Popen(
            [python, launcher.__file__, str(theirs.fileno()), str(watched)],
            cwd=checkout,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            pass_fds=(theirs.fileno(), watched),
            start_new_session=True,
        )
        theirs.close()
        os.close(watched)
        os.close(printed)
        os.set_blocking(self._output, False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._channel, selectors.EVENT_READ)
        self._selector.register(self._output, selectors.EVENT_READ)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._on_output = on_output
        self._unread = b""

    def send(self, order: object) -> None:
        with suppress(ConnectionError):  # `events` will say how it died
            self._channel.sendall(json.dumps(order).encode() + b"\n")

    def events(self, timeout: float) -> list[list[Any]]:
        """What the launcher has said, or an `error` once it is dead and has no more to say."""
        status = self._process.poll()
        self._selector.select(timeout if status is None else 0)
        received = b""
        with suppress(BlockingIOError, ConnectionError):
            received = self._channel.recv(_READ_BYTES, socket.MSG_DONTWAIT)
        # After the events, so that all that was printed before an event is passed on before it.
        self._pass_output_on()
        if status is not None and not received:
            return [["error", f"The trial's process {launcher.exit_description(status)}."]]
        *lines, self._unread = (self._unread + received).split(b"\n")
        return [json.loads(line) for line in lines]

    def memory(self) -> int:
        total = 0
        for member in self._family():
            with suppress(psutil.Error):
                total += member.memory_info().rss
        return total

    def close(self) -> None:
        family = self._family()  # includes those who left the process group
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        self._process.wait()
        self._pass_output_on()
        self._selector.close()
        self._channel.close()
        os.close(self._output)
        os.close(self._lifeline)

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self._process.returncode is None:
                leader = psutil.Process(self._process.pid)
                return [leader, *leader.children(recursive=True)]
        return []

    def _pass_output_on(self) -> None:
        with suppress(BlockingIOError):
            if text := self._decoder.decode(os.read(self._output, _READ_BYTES)):
                self._on_output(text)
