"""A client with one token, and the two things that a test expects of a reply."""

from functools import partialmethod


class Api:
    """`get("studies")` is under /api/v1; `get("/healthz")`, with its slash, is from the root."""

    def __init__(self, http, token=None):
        self.http, self.token = http, token

    def request(self, method, path, *, headers=None, **options):
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        path = path if path.startswith("/") else f"/api/v1/{path}"
        return self.http.request(method, path, headers=bearer | (headers or {}), **options)

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")


def ok(response):
    """The JSON, or else the text, of a reply that must have succeeded."""
    assert response.is_success, f"{response.status_code}: {response.text}"
    is_json = response.content and "json" in response.headers.get("content-type", "")
    return response.json() if is_json else response.text


def refused(response, code):
    """The `detail` of a reply that must be a problem document with this code."""
    assert response.is_error, f"{response.status_code}: {response.text}"
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["code"] == code, response.text
    return response.json()["detail"]
