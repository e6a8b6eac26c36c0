"""Bounds request bodies. Starlette's own limit answers in plain text, not with a problem."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64 * 2**20
# Bodies are parsed before tokens are checked, so those who bring none get little room.
MAX_ANONYMOUS_BODY_BYTES = 64 * 2**10


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Artefacts stream to disk under a limit of their own.
        if scope["type"] != "http" or (scope["method"] == "PUT" and "/artefacts/" in scope["path"]):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        limit = MAX_BODY_BYTES if "authorization" in headers else MAX_ANONYMOUS_BODY_BYTES
        received = 0

        async def limited() -> Message:
            nonlocal received
            if max(received, int(headers.get("content-length", 0))) <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            hint = "Send it in parts" if limit == MAX_BODY_BYTES else "Send a token with it"
            raise HTTPException(413, f"the body is over the limit of {limit:,} bytes. {hint}")

        return await self._app(scope, limited, send)
