"""The machine that a worker runs on: its cores, its health, and its folders."""

import os
import platform
import re
import secrets
import shutil
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from app.core.errors import CallshotError
from app.core.protocol import Health, Presence
from app.home import write_secret
from app.settings import WorkerSettings
from workers.cache import Cache

KEPT_SOURCES = KEPT_ENVIRONMENTS = 8


class Host:
    def __init__(self, settings: WorkerSettings) -> None:
        self.settings = settings
        self.cores = _cores(settings.cores)  # slot n runs on cores[n]
        self.boot = secrets.token_hex(8)
        self.folder = settings.home / "worker"
        self.jobs = self.folder / "jobs"
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _only_worker_in(self.folder)
        for leftovers in (self.jobs, self.folder / "sources"):
            shutil.rmtree(leftovers, ignore_errors=True)
        self.jobs.mkdir(exist_ok=True)
        self.sources = Cache(self.folder / "sources", KEPT_SOURCES)
        self.environments = Cache(self.folder / "environments", KEPT_ENVIRONMENTS)
        name = self.folder / "instance"
        if not name.exists():
            write_secret(name, secrets.token_hex(8).encode())
        self.instance = name.read_text()

    def presence(self) -> Presence:
        memory, disk = psutil.virtual_memory(), shutil.disk_usage(self.folder)
        load = round(os.getloadavg()[0], 2)
        return Presence(
            boot=self.boot,
            hostname=socket.gethostname(),
            slots=len(self.cores),
            memory=memory.total,
            health=Health(
                load=load,
                free_memory=memory.available,
                free_disk=disk.free,
                holding=self._reason_to_hold(load, memory.available, disk.free),
            ),
        )

    def hardware(self) -> dict[str, Any]:
        return {
            "cpu": _cpu_model(),
            "cores": os.cpu_count(),
            "memory": psutil.virtual_memory().total,
            "system": platform.platform(),
            "declared_watts": self.settings.host_watts,
        }

    def is_short_of_disk(self) -> bool:
        return shutil.disk_usage(self.folder).free < self.settings.min_free_disk

    def _reason_to_hold(self, load: float, free_memory: int, free_disk: int) -> str | None:
        settings = self.settings
        if free_disk < settings.min_free_disk:
            return f"has under {settings.min_free_disk.human_readable()} of disk free"
        if free_memory < settings.min_free_memory:
            return f"has under {settings.min_free_memory.human_readable()} of memory free"
        if load > settings.max_load_per_core * (os.cpu_count() or 1):
            return f"has a load of over {settings.max_load_per_core:g} per core"
        return None


def _only_worker_in(folder: Path) -> FileLock:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise CallshotError(
            "already_exists",
            f"A worker or service is already running in {folder.parent}. For a second one, "
            "set another CALLSHOT_HOME, and other CALLSHOT_CORES.",
        ) from None
    return lock


def _cores(ranges: str | None) -> list[int]:
    can_pin = hasattr(os, "sched_getaffinity")
    allowed = os.sched_getaffinity(0) if can_pin else set(range(os.cpu_count() or 1))
    if ranges is None:
        return sorted(allowed)
    bounds = [[int(end) for end in part.split("-")] for part in ranges.split(",")]
    cores = {core for ends in bounds for core in range(ends[0], ends[-1] + 1)}
    if not cores or not cores <= allowed:
        raise CallshotError(
            "invalid_settings",
            f"CALLSHOT_CORES is {ranges}, but this process may only use cores {sorted(allowed)}.",
        )
    return sorted(cores)


@cache
def _cpu_model() -> str:
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.machine()
