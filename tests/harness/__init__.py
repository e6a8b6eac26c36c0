"""Real repositories, databases, brokers and processes for tests. conftest.py has the fixtures."""

from tests.harness.api import Api, ok, refused
from tests.harness.lab import Lab
from tests.harness.processes import Callshot, Process, eventually
from tests.harness.project import CONTRACT, EXTERNAL, TRIAL, Project, document, scores
from tests.harness.servers import Postgres, Redis, free_port
from tests.harness.worker import Job, ScriptedWorker

__all__ = [
    "CONTRACT", "EXTERNAL", "TRIAL", "Api", "Callshot", "Job", "Lab", "Postgres", "Process",
    "Project", "Redis", "ScriptedWorker", "document", "eventually", "free_port", "ok", "refused",
    "scores",
]  # fmt: skip
