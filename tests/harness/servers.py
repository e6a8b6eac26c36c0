"""Private PostgreSQL and Redis instances on loopback ports."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness.processes import Process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Postgres:
    def __init__(self, **settings):
        """Takes the server's own settings, such as `fsync="on"`."""
        self._settings = settings
        # Debian keeps the server's programs off the PATH.
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
        if not found[0]:
            pytest.skip("PostgreSQL is not installed")
        self.programs = Path(found[0]).resolve().parent
        self.port = free_port()
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
        self.folder = Path(tempfile.mkdtemp(prefix="callshot-postgres-"))
        self._owner = {"cwd": self.folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
        options = ["--username=callshot", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        initdb = [self.programs / "initdb", "--pgdata=data", "--no-locale", *options]
        subprocess.run(initdb, check=True, capture_output=True, **self._owner)
        self.start()

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "off",
            "timezone": "Pacific/Kiritimati",  # so that a time read as local is a day out
            **self._settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [self.programs / "postgres", "-D", "data", *options]
        self.process = Process(command, self.folder / "log", **self._owner)
        self.process.wait_until(self._answers)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown, and SIGQUIT is as good as a crash."""
        self.process.send_signal(how)
        self.process.wait()

    def close(self):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://callshot@127.0.0.1:{self.port}/{database}"

    def create(self, template="template0"):
        """Returns the name of a new database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(statement).statusmessage

    def _answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")


class Redis:
    def __init__(self, folder):
        if not shutil.which("redis-server"):
            pytest.skip("Redis is not installed")
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = Process(command, self.folder / "redis.log", cwd=self.folder)
        self.process.wait_until(lambda: self.send("PING") == "+PONG")

    def stop(self):
        self.process.kill_group()

    def send(self, command):
        """Sends a command such as FLUSHALL, and returns the reply."""
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)) as peer:
            peer.sendall(f"{command}\r\n".encode())
            return peer.recv(65536).decode().strip()
