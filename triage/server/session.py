"""The cookie that a browser keeps in place of the token."""

from __future__ import annotations

import hmac
import os
from contextvars import ContextVar
from pathlib import PurePosixPath
from typing import NamedTuple

from starlette.requests import Request, cookie_parser
from starlette.responses import Response

from triage.server.settings import Settings
from triage.store.reports import DAY

CHALLENGE = {"WWW-Authenticate": "Bearer"}
# Where the guard hands a form that was sent with no sign-in.
ENDED_ROUTE = "/login/ended"
# The first release gave every server's cookie this name. Such a cookie still signs in.
_SHARED_NAME = "triage_session"
_NAME_DIGITS = 12
_SECONDS = 30 * DAY


class Visitor(NamedTuple):
    let_in: bool
    # By a cookie, which signing out can take away.
    signed_in: bool


# Set by the guard for each request, and read by the frame that all pages share.
visitor = ContextVar("visitor", default=Visitor(let_in=False, signed_in=False))  # noqa: B039


def is_token(given: str, settings: Settings) -> bool:
    return settings.token is not None and _same_secret(given.strip(), settings.token)


def is_signed_in(request: Request, settings: Settings) -> bool:
    return any(_holds(request, name, settings) for name in (_cookie_name(request, settings), _SHARED_NAME))


def sign_in(request: Request, response: Response, settings: Settings) -> None:
    name, path, secure = _cookie_name(request, settings), settings.prefix or "/", _is_secure(request)
    response.set_cookie(name, _value(settings), _SECONDS, path=path, secure=secure, httponly=True, samesite="lax")


def sign_out(request: Request, response: Response, settings: Settings) -> None:
    own = PurePosixPath(settings.prefix or "/")
    # A browser does not say at which path it keeps a cookie, and the shared name may stand at any above ours.
    for name, paths in ((_cookie_name(request, settings), [own]), (_SHARED_NAME, [own, *own.parents])):
        for path in paths if _holds(request, name, settings) else ():
            response.delete_cookie(name, str(path), secure=_is_secure(request), httponly=True)


def _cookie_name(request: Request, settings: Settings) -> str:
    """A browser sends a host's cookies to all its ports, so each server needs a name of its own.

    The database tells servers apart where a proxy has taken the port out of Host.
    """
    server = [request.headers.get("host", "").lower(), settings.prefix, os.path.abspath(settings.database)]
    return f"{_SHARED_NAME}_{_signed(settings, ascii(server))[:_NAME_DIGITS]}"


def _value(settings: Settings) -> str:
    """Changing the token ends every session."""
    return _signed(settings, "session")


def _signed(settings: Settings, text: str) -> str:
    return hmac.new((settings.token or "").encode(), text.encode(), "sha256").hexdigest()


def _holds(request: Request, name: str, settings: Settings) -> bool:
    """Cookies of one name come together if their paths differ, and `request.cookies` would keep only the last."""
    cookies = (cookie_parser(cookie) for header in request.headers.getlist("cookie") for cookie in header.split(";"))
    values = (cookie[name] for cookie in cookies if name in cookie)
    return settings.token is not None and any(_same_secret(value, _value(settings)) for value in values)


def _is_secure(request: Request) -> bool:
    """A proxy may end TLS, so only the browser knows the scheme."""
    return request.headers.get("origin", "").startswith("https:")


def _same_secret(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode(errors="replace"))
