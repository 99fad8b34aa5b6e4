"""What stands before the routes: a limit on size, a check of the host, and one shape for every error."""

import logging
import math
from collections.abc import Collection, Mapping
from http import HTTPStatus

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..envs.errors import InputError
from ..store.errors import StoreError
from .requests import MAX_BODY_BYTES, RefusalError

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")

logger = logging.getLogger(__name__)


class Problem(BaseModel):
    """Why a request was refused. Nothing has changed."""

    detail: str


def guard(app: FastAPI, hosts: Collection[str] | None) -> None:
    """Add the checks on requests. `hosts` stops a page from elsewhere that points its own name at 127.0.0.1."""
    app.add_middleware(_Door, hosts=hosts)
    for kind in (RefusalError, InputError, RequestValidationError, StoreError):
        app.add_exception_handler(kind, _explain)


class _Door:
    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        self._app, self._hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # With the default of 40 threads, 40 requests that wait for a slow API model would stall every other game.
        current_default_thread_limiter().total_tokens = math.inf
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A request may have {MAX_BODY_BYTES:,} bytes."
                )
            return message

        if scope["type"] == "http" and self._hosts:
            host = Headers(scope=scope).get("host", "").lower()
            if host not in self._hosts and host.rpartition(":")[0] not in self._hosts:
                refusal = _problem(HTTPStatus.BAD_REQUEST, f"This server answers only to {', '.join(self._hosts)}.")
                return await refusal(scope, receive, send)
        await self._app(scope, limited, send)


async def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RefusalError):
        challenge = {"WWW-Authenticate": "Bearer"} if error.status == HTTPStatus.UNAUTHORIZED else None
        return _problem(error.status, str(error), challenge)
    if isinstance(error, StoreError):
        logger.error("%s", error)
        return _problem(HTTPStatus.INSUFFICIENT_STORAGE, "The server cannot save the game. Its log says why.")
    if not isinstance(error, RequestValidationError):
        return _problem(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
    first = error.errors()[0]
    if first["type"] == "json_invalid" or tuple(first["loc"]) == ("body",):
        return _problem(HTTPStatus.UNPROCESSABLE_ENTITY, "The body must be a JSON object, sent as application/json.")
    return _problem(
        HTTPStatus.UNPROCESSABLE_ENTITY, f"{'.'.join(str(key)[:40] for key in first['loc'][1:])}: {first['msg']}."
    )


def _problem(status: HTTPStatus, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)
