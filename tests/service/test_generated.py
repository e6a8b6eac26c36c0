"""Schemathesis makes valid and invalid requests from the OpenAPI document."""

import hypothesis
import schemathesis
from hypothesis import strategies

from tests.harness import EXTERNAL

EXAMPLES = 10  # for each operation


def test_no_generated_request_gets_a_server_error_or_a_bare_refusal(lab):
    external = lab.start(EXTERNAL)
    on_workers = lab.start(slug="queued", path="queued.md")
    job = lab.worker().claim()
    schema = schemathesis.openapi.from_dict(lab.get("/openapi.json"))
    known = {"slug": "study", "run_id": external, "attempt_id": job.attempt}
    statuses = set()

    def send(case, aim):
        """Most cases are aimed at what exists, or they would get no further than a 404."""
        by_worker = case.path.endswith(("/reports", "/source"))
        if aim:
            wanted = known | {"run_id": on_workers} if by_worker else known
            case.path_parameters |= {k: wanted[k] for k in wanted.keys() & case.path_parameters}
        if "wait" in case.query:
            case.query["wait"] = 0
        request = case.as_transport_kwargs(base_url=lab.url)
        headers = {k: v.encode("latin-1") for k, v in request["headers"].items()}
        body = request.get("data")
        return lab.admin.request(
            case.method,
            request["url"].removeprefix(lab.url),
            params=request["params"],
            headers=headers | job.headers if by_worker else headers,
            json=request.get("json"),
            content=body if isinstance(body, str | bytes) else None,
        )

    for found in schema.get_all_operations():
        operation = found.ok()
        # These would make the service contact a generated address.
        if operation.path.startswith("/api/v1/repositories") and operation.method != "get":
            continue
        cases = [operation.as_strategy(generation_mode=m) for m in schemathesis.GenerationMode]

        @hypothesis.settings(
            max_examples=EXAMPLES,
            derandomize=True,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(strategies.one_of(cases), strategies.sampled_from([True, True, False]))
        def check(case, aim):
            reply = send(case, aim)
            statuses.add(reply.status_code)
            assert reply.status_code < 500, reply.text
            if reply.is_error:
                assert reply.json()["status"] == reply.status_code
                assert reply.json()["code"]

        check()
    assert statuses >= {200, 201, 404, 409, 422}
