"""How the API answers: JSON bytes, and one shape for every error."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from pausedesk.errors import BadInput, DeskError, NotAllowed, NotFound, Refused, Unauthenticated, Unavailable

_STATUS: dict[type, int] = {
    BadInput: 400,
    Unauthenticated: 401,
    NotAllowed: 403,
    NotFound: 404,
    Refused: 409,
    DeskError: 500,
    Unavailable: 503,
}
_CODE = {400: BadInput.code, 404: NotFound.code, 405: "method_not_allowed", 413: "too_large"}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def answer(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    try:
        body = orjson.dumps(content)
    except orjson.JSONEncodeError:
        # orjson refuses lone surrogates, integers past 64 bits and deep nesting, and a graph's state can hold each.
        body = json.dumps(content, default=datetime.isoformat).encode()
    return Response(body, status, {**_HEADERS, **(headers or {})}, "application/json")


def problem(error: Exception) -> Response:
    headers: Mapping[str, str] | None = None
    if isinstance(error, RequestValidationError):
        named = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        error = BadInput("; ".join(named))
    if isinstance(error, DeskError):
        status = next(_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS)
        code, message = error.code, str(error)
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        code = _CODE.get(status, DeskError.code)
        if status == 404:
            message = "There is no such route. All are under /api/v1, which the client adds to the desk's address"
    else:
        status, code, message = 500, DeskError.code, "The server failed. Its log says why"
    return answer({"error": {"code": code, "message": message}}, status, headers)
