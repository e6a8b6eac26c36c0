import os
import sys
import uuid
from contextlib import closing

import httpx2
import pytest

from tests.harness import Process, free_port


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "log"
    command = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]
    server = Process(command, log)
    try:
        server.wait_until(lambda: "Running on" in server.output)
        with closing(httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)) as http:
            http.timeout = 120
            yield http
    finally:
        server.kill_group()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URL of a new bucket. With keys and an endpoint given, the client looks nowhere else."""
    variables = {
        "AWS_ENDPOINT_URL": str(s3_server.base_url),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
    }
    for name in [name for name in os.environ if name.upper().endswith("_PROXY") or "AWS_" in name]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    name = f"bucket-{uuid.uuid4().hex}"
    s3_server.put(f"/{name}").raise_for_status()
    return f"s3://{name}/lab"
