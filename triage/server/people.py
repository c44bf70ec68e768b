"""Tells voters apart: by the name that the proxy gives, or else by their browser."""

from __future__ import annotations

import hashlib
import secrets

from fastapi import Request, Response

_COOKIE = "triage_browser"
_COOKIE_BYTES, _NAME_DIGITS = 16, 12
# The longest that browsers keep a cookie.
_COOKIE_SECONDS = 400 * 86400


def person(request: Request) -> str:
    """A hash, so that the database holds nothing to mask and no cookie to copy."""
    return _hashed(f"user {request.state.user}" if request.state.user else f"browser {_browser(request)}")


def remembered(request: Request, response: Response) -> Response:
    """Call it for a page that asks for a vote too: both halves of a double click must carry the same cookie."""
    if not (request.state.user or request.cookies.get(name := _cookie_name(request))):
        path = request.scope["root_path"] or "/"
        response.set_cookie(name, _browser(request), _COOKIE_SECONDS, path=path, httponly=True, samesite="lax")
    return response


def know_by_name(request: Request, name: str) -> None:
    """For a sender that keeps no cookie, as a script: its address and the name that it gives stand in for one."""
    sender = f"{request.client and request.client.host} {name.strip()}"
    request.scope["state"]["new_browser"] = _hashed(sender)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _cookie_name(request: Request) -> str:
    """A browser also sends the cookies of servers at shorter paths, and one of the same name would hide ours."""
    return f"{_COOKIE}_{_hashed(request.scope['root_path'])[:_NAME_DIGITS]}"


def _browser(request: Request) -> str:
    state = request.scope["state"]
    kept = request.cookies.get(_cookie_name(request))
    return kept or str(state.setdefault("new_browser", secrets.token_hex(_COOKIE_BYTES)))
