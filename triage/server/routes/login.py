"""Signing in and out. A form that was sent after the sign-in had ended is kept, to be sent again."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from fastapi import APIRouter, Request, Response

from triage.server import session
from triage.server.site import Form, Site, TheSite
from triage.server.uploads import small_form

router = APIRouter()
_OWN_PATH = re.compile(r"/([\w?][^\\\x00-\x20]*)?")
# Before the names of a kept form's fields, which travel beside those of the sign-in.
_KEPT = "kept."


@dataclass
class _Errand:
    """What the visitor was about to do: open the page `next`, or send `fields` to `target`."""

    next: str = "/"
    target: str = ""
    fields: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_form(cls, form: dict[str, str]) -> _Errand:
        fields = {name.removeprefix(_KEPT): value for name, value in form.items() if name.startswith(_KEPT)}
        return cls(_own(form.get("next", "")) or "/", _own(form.get("target", "")), fields)

    def as_form(self) -> dict[str, str]:
        kept = {_KEPT + name: value for name, value in self.fields.items()}
        return {"target": self.target, **kept} if self.target else {"next": self.next}


@router.get("/login")
def login_page(site: TheSite, next: str = "/", out: bool = False) -> Response:
    errand = _Errand(_own(next) or "/")
    if not site.settings.token or session.visitor.get().signed_in:
        return site.redirect(errand.next)
    return _ask(site, errand, "signed-out" if out else "first")


@router.post("/login")
def log_in(request: Request, site: TheSite, form: Form) -> Response:
    errand = _Errand.from_form(form)
    if not session.is_token(form.get("token", ""), site.settings):
        return _ask(site, errand, "wrong", 401)
    session.visitor.set(session.Visitor(let_in=True, signed_in=True))
    response = site.page("resend", errand=errand) if errand.target else site.redirect(errand.next)
    session.sign_in(request, response, site.settings)
    return response


@router.post(session.ENDED_ROUTE)
async def sign_in_ended(request: Request, site: TheSite, target: str) -> Response:
    if request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        return _ask(site, _Errand(target=_own(target), fields=await small_form(request)), "form-kept", 401)
    return _ask(site, _Errand(), "upload-lost", 401)


@router.get("/login/check")
async def check() -> Response:
    """The guard answers 401 in its place once the sign-in has ended."""
    return Response(status_code=204)


@router.post("/logout")
def log_out(request: Request, site: TheSite) -> Response:
    response = site.redirect("/login?out=1")
    session.sign_out(request, response, site.settings)
    return response


def _ask(site: Site, errand: _Errand, occasion: str, status: int = 200) -> Response:
    page = site.page("login", status, errand=errand, occasion=occasion)
    page.headers.update(session.CHALLENGE if status == 401 else {})
    return page


def _own(path: str) -> str:
    """Empty unless it is a path on this server."""
    return path if _OWN_PATH.fullmatch(path) else ""
