"""A socket for a service that runs in this process, and Chromium to look at it."""

import shutil
import socket
import threading
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import sync_playwright


@contextmanager
def serving(lab):
    """Yields the URL. The lab has already started the application's background work."""
    server = uvicorn.Server(uvicorn.Config(lab.http.app, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def chromium():
    executable = shutil.which("chromium")
    assert executable, "Install Chromium, as with `apt-get install chromium`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
