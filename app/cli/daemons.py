"""Commands that run the service and its workers."""

import signal
import sys
import threading
from typing import Annotated

import typer

from app.cli.output import remark, say
from app.core.errors import CallshotError
from app.home import DEFAULT_PORT, home


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    processes: Annotated[int, typer.Option(min=1, help="API processes, in a lab.")] = 1,
) -> None:
    """Run the service. Without CALLSHOT_BROKER_URL, it runs the trials too.

    Example: callshot serve --port 8750
    """
    from app.logs import configure_logs
    from app.server import Server, run_processes
    from app.settings import Settings

    def announce(url: str) -> None:
        remark(f"Callshot is serving at {url}, with its state in {home()}.")
        # A log is no place for a way in.
        if sys.stdout.isatty():
            show_login_link(url, "/")

    settings = Settings.load()
    configure_logs(settings.log_level)
    if processes > 1:
        run_processes(settings, host, port, processes, announce)
    else:
        Server(settings, host, port, announce).run()


def worker() -> None:
    """Run trials for the service at CALLSHOT_URL, woken through CALLSHOT_BROKER_URL.

    Example: CALLSHOT_CORES=0-11 callshot worker
    """
    from app.client import connect
    from app.logs import configure_logs
    from app.settings import EMBEDDED_BROKER, WorkerSettings
    from workers.host import Host
    from workers.worker import Worker

    settings = WorkerSettings.load()
    if settings.broker_url == EMBEDDED_BROKER:
        raise CallshotError(
            "invalid_settings",
            "Set CALLSHOT_BROKER_URL to the service's broker, such as redis://HOST:6379/0. "
            "A service without one runs the trials itself.",
        )
    configure_logs(settings.log_level)
    signalled = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: signalled.set())
    running = Worker(Host(settings), connect())
    running.start()
    signalled.wait()
    running.stop()


def migrate() -> None:
    """Bring the database up to this release. `serve` does the same when it starts.

    Example: callshot migrate
    """
    from app.services.backend import Backend
    from app.services.startup import prepare
    from app.settings import Settings

    prepare(Backend.open(Settings.load()))
    say("The database is up to date.")


def show_login_link(url: str, page: str) -> None:
    from app.dashboard.links import one_time_link

    token = home() / "token"
    if token.exists():
        link = one_time_link(home(), url, token.read_text().strip(), page)
        remark(f"Open the dashboard (the link works once): {link}")
