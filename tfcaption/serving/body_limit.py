"""ASGI middleware that refuses an oversized request body."""

import asyncio
import contextlib
from collections import deque

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DISCARD_TIMEOUT_SECONDS = 5


class BodyLimitMiddleware:
    """Answers 413 as soon as a body's declared or received size exceeds `max_body_bytes`.

    Starlette's own limit answers in plain text, and closes the connection while the client is
    still sending, so that the client sees a reset instead of the status. This one answers in JSON
    and then discards the rest of the body, for at most `DISCARD_TIMEOUT_SECONDS`.
    """

    def __init__(self, app: ASGIApp, max_body_bytes: int) -> None:
        self.app = app
        self.max_body_bytes = max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        declared_bytes = int(Headers(scope=scope).get("content-length", 0))
        messages: deque[Message] = deque()
        received_bytes, has_more = 0, True
        while max(declared_bytes, received_bytes) <= self.max_body_bytes:
            if not has_more:

                async def replay_message() -> Message:
                    return messages.popleft() if messages else await receive()

                await self.app(scope, replay_message, send)
                return
            messages.append(await receive())
            received_bytes += len(messages[-1].get("body", b""))
            has_more = messages[-1].get("more_body", False)
        messages.clear()
        await self._refuse_request(receive, send, has_more)

    async def _refuse_request(self, receive: Receive, send: Send, has_more: bool) -> None:
        message = f"The request body exceeds the limit of {self.max_body_bytes:,} bytes."
        response = JSONResponse({"error": message})
        await send({"type": "http.response.start", "status": 413, "headers": response.raw_headers})
        await send({"type": "http.response.body", "body": response.body, "more_body": True})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DISCARD_TIMEOUT_SECONDS):
                while has_more:
                    has_more = (await receive()).get("more_body", False)
        await send({"type": "http.response.body"})
