"""Tells voters apart: by the name that the proxy gives, or else by their browser."""

from __future__ import annotations

import hashlib
import secrets

from fastapi import Request, Response

_COOKIE = "triage_browser"
_COOKIE_BYTES = 16
# The longest that browsers keep a cookie.
_COOKIE_SECONDS = 400 * 86400


def person(request: Request) -> str:
    """A hash, so that the database holds nothing to mask and no cookie to copy."""
    who = f"user {request.state.user}" if request.state.user else f"browser {_browser(request)}"
    return hashlib.sha256(who.encode(errors="replace")).hexdigest()


def remembered(request: Request, response: Response) -> Response:
    """Call it for a page that asks for a vote too: both halves of a double click must carry the same cookie."""
    if not (request.state.user or request.cookies.get(_COOKIE)):
        path = request.scope["root_path"] or "/"
        response.set_cookie(_COOKIE, _browser(request), _COOKIE_SECONDS, path=path, httponly=True, samesite="lax")
    return response


def _browser(request: Request) -> str:
    state = request.scope["state"]
    return request.cookies.get(_COOKIE) or str(state.setdefault("new_browser", secrets.token_hex(_COOKIE_BYTES)))
