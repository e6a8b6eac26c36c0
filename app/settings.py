"""Settings of the service and the worker, from `CALLSHOT_*` variables."""

from pathlib import Path
from typing import Any, Self

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.core.errors import CallshotError
from app.home import home

EMBEDDED_BROKER = "memory://"


class CommonSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CALLSHOT_", env_ignore_empty=True)

    home: Path = Field(default_factory=home)
    broker_url: str = Field(EMBEDDED_BROKER, repr=False)
    log_level: str = Field("INFO", pattern="^(DEBUG|INFO|WARNING|ERROR)$")

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        try:
            return cls(**{"home": home(), **overrides})
        except ValidationError as error:
            problems = (f"CALLSHOT_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            raise CallshotError("invalid_settings", " ".join(problems)) from None


class Settings(CommonSettings):
    database_url: str | None = Field(None, repr=False)
    artefact_url: str | None = None
    max_artefact_size: ByteSize = ByteSize(50 * 2**30)
    lease_seconds: PositiveFloat = 60
    max_attempts: PositiveInt = 3

    @property
    def embedded(self) -> bool:
        """An in-process broker can only reach an in-process worker."""
        return self.broker_url == EMBEDDED_BROKER


class WorkerSettings(CommonSettings):
    cores: str | None = Field(None, pattern=r"^\d+(-\d+)?(,\d+(-\d+)?)*$")
    host_watts: PositiveFloat | None = None
    max_load_per_core: PositiveFloat = 8
    min_free_disk: ByteSize = ByteSize(200 * 2**20)
    min_free_memory: ByteSize = ByteSize(200 * 2**20)
    pass_variables: str = ""
