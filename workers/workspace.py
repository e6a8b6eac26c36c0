"""What an attempt needs before its first trial: a folder, a checkout, a Python, a launcher."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.core.protocol import Claim
from workers import checkout, environments
from workers.environments import Interpreter
from workers.host import Host
from workers.process import Guarded, Launcher, Surroundings
from workers.reporter import Reporter
from workers.watch import Watch


class Workspace(ExitStack):
    """Leaving it kills the attempt's processes and removes its files."""

    def __init__(self, host: Host, claim: Claim, reporter: Reporter, watch: Watch) -> None:
        super().__init__()
        self._host, self._claim, self._reporter, self._watch = host, claim, reporter, watch
        self._cores = [host.cores[slot] for slot in claim.slots]
        self._interpreter = environments.OWN
        self.folder = host.jobs / "unmade"

    def launch(self) -> Launcher:
        claim, host = self._claim, self._host
        own = TemporaryDirectory(
            prefix=f"{claim.attempt}-", dir=host.jobs, ignore_cleanup_errors=True
        )
        self.folder = Path(self.enter_context(own))
        fetch = partial(checkout.fetch, commit=claim.commit, download=self._reporter.fetch_source)
        with host.sources.use(claim.commit, fetch, self._watch.check) as source:
            checkout.check_out(source, claim, self._checkout)
        if claim.environment:
            self._interpreter = self._pinned(self._checkout / claim.environment)
        scratch = self.folder / "tmp"
        scratch.mkdir()
        passed = host.settings.pass_variables.replace(",", " ").split()
        variables = environments.scrubbed_variables(
            self._interpreter, self._checkout, scratch, claim.limits.threads, passed
        )
        around = Surroundings(self._checkout, variables, self._cores, self.log)
        return self.enter_context(closing(Launcher(self._interpreter.python, around)))

    def description(self) -> dict[str, Any]:
        return {
            **self._host.hardware(),
            "threads": self._claim.limits.threads,
            "packages": environments.packages(self._interpreter),
        }

    def log(self, text: str) -> None:
        self._reporter.add_log(self.with_short_paths(text))

    def with_short_paths(self, text: str) -> str:
        """Names files as the repository does."""
        return text.replace(f"{self._checkout}/", "")

    @property
    def _checkout(self) -> Path:
        return self.folder / "source"

    def _pinned(self, file: Path) -> Interpreter:
        def run(command: Sequence[str], variables: Mapping[str, str]) -> int:
            around = Surroundings(file.parent, variables, self._cores, self.log)
            with closing(Guarded(command, around)) as process:
                return self._watch.exit_status(process)

        key = environments.cache_key(file, f"{self._claim.commit}:{self._claim.environment}")
        build = partial(environments.build, file, run=run)
        built = self._host.environments.use(key, build, self._watch.check)
        return Interpreter.within(self.enter_context(built))
