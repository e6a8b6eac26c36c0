"""What a worker and the service say to each other."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from app.core.errors import CallshotError
from app.core.metrics import Metrics, clean_metrics
from app.core.wire import Body, Curve, Line, Slug

LEASE_HEADER = "Callshot-Lease"
WAKE_TASK = "callshot.wake"

Count = Annotated[int, Field(ge=0, lt=2**53)]
Seconds = Annotated[float, Field(gt=-1e12, lt=1e12)]  # so that no sum of them overflows

# crashed: a trial's own fault. failed: the job could not start. released: the worker stood down.
Ending = Literal["crashed", "failed", "released", "cancelled", "killed"]
Order = Literal["continue", "stop", "kill"]


def queue_name(worker: str) -> str:
    """Each worker has its own queue, so a wake-up never goes to a host that may not act on it."""
    return f"callshot.{worker}"


def reported_metrics(raw: object, required: Sequence[str]) -> Metrics:
    """What a trial returned, in its stored form. It must hold every registered metric."""
    metrics = clean_metrics(raw)
    if missing := [name for name in required if name not in metrics]:
        raise CallshotError(
            "invalid_results",
            f"The trial did not report {', '.join(missing)}, which the contract registers. "
            f"It reported: {', '.join(metrics) or 'nothing'}.",
        )
    return metrics


class Message(Body):
    model_config = ConfigDict(ser_json_inf_nan="strings")


class Health(Message):
    load: FiniteFloat
    free_memory: Count
    free_disk: Count
    holding: Line | None = Field(None, description="Why the worker takes no jobs for now.")


class Presence(Message):
    boot: Slug = Field(description="New with each start: the jobs of earlier starts are lost.")
    hostname: Annotated[Line, Field(max_length=255)]
    slots: Annotated[int, Field(ge=1, le=4096)]
    memory: Count
    health: Health


class Limits(BaseModel):
    hosts: list[str] = []
    threads: int = 1
    memory: int | None = None
    timeout: float | None = None


class Assignment(BaseModel):
    position: int
    params: dict[str, Any]
    metrics: list[str]


class Claim(BaseModel):
    """A job, leased to a worker for one attempt."""

    attempt: int
    lease: str
    lease_seconds: float
    study: str
    run: int
    host: str
    slots: list[int]
    limits: Limits
    commit: str
    entries: dict[str, str]
    entry_file: str | None
    function: str | None
    command: list[str] | None
    batched: bool
    batch_size: int
    environment: str | None
    trials: list[Assignment]


class TrialResult(Message):
    position: Count
    metrics: dict[str, Any]
    wall_seconds: Seconds
    cpu_seconds: Seconds


class TrialCurve(Message, Curve):
    position: Count


class End(Message):
    outcome: Ending
    detail: Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=4000)] = ""
    position: Count | None = Field(None, description="The trial that was in flight.")


class Report(Message):
    """Everything since the last report. It also renews the lease, and is safe to send twice."""

    environment: dict[str, Any] | None = None
    log: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""
    log_offset: Count = 0
    curves: list[TrialCurve] = Field(default_factory=list)
    results: list[TrialResult] = Field(default_factory=list)
    end: End | None = None
