"""What every request passes first: the path prefix, and the checks of its Host, its origin and who sent it."""

from __future__ import annotations

import socket
from urllib.parse import quote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triage.github import webhook
from triage.server import session
from triage.server.settings import Settings, ip_address

# GitHub signs each delivery, and the webhook checks that.
_PUBLIC = ("/healthz", "/login", "/logout", webhook.ROUTE)
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        b" form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"private, no-cache"),
]


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._public_names = {_hostname(f"//{name}") for name in settings.allowed_hosts} - {""}
        self._names = {"localhost", *self._public_names}
        if not settings.on_loopback:
            machine = socket.gethostname().lower()
            self._names |= {settings.host.lower(), machine, machine.partition(".")[0]} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_HEADERS]
            await send(message)

        # Some proxies strip the prefix and some pass it on.
        prefix, path = self._settings.prefix, scope["path"]
        path = path.removeprefix(prefix) or "/" if f"{path}/".startswith(f"{prefix}/") else path
        # On a copy, so that uvicorn still knows to leave a HEAD's body out.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        scope = {**scope, "path": prefix + path, "root_path": prefix, "method": method}
        await self._answerer(Request(scope), path)(scope, receive, send_with_headers)

    def _answerer(self, request: Request, path: str) -> ASGIApp:
        """The application, or a refusal."""
        if not self._is_our_name(_hostname(f"//{request.headers.get('host', '')}")):
            return PlainTextResponse("This server does not answer to that name. Add it with --allow-host.\n", 400)
        if request.method != "GET" and path != webhook.ROUTE and self._is_cross_site(request):
            return PlainTextResponse("Requests from other sites are refused.\n", 403)
        request.state.user = self._named_user(request)
        signed_in = not request.state.user and session.is_signed_in(request, self._settings)
        let_in = bool(not self._settings.guarded or request.state.user or signed_in or self._has_token(request))
        session.visitor.set(session.Visitor(let_in, signed_in))
        if let_in or path in _PUBLIC or path.startswith("/static/"):
            return self._app
        if not self._settings.token:
            return PlainTextResponse("This page is reached through its proxy, which says who you are.\n", 403)
        if "text/html" in request.headers.get("accept", ""):
            return self._ask_to_sign_in(request, path)
        detail = "Sign in again, or send the token as 'Authorization: Bearer TOKEN'."
        return JSONResponse({"detail": detail}, 401, session.CHALLENGE)

    def _ask_to_sign_in(self, request: Request, path: str) -> ASGIApp:
        query = request.scope["query_string"].decode(errors="replace")
        wanted = quote(path) + (f"?{query}" if query else "")
        if request.method == "GET":
            return RedirectResponse(f"{self._settings.prefix}/login?next={quote(wanted)}", 303)
        # A redirect would lose the form, so the sign-in page is handed it.
        request.scope["path"] = self._settings.prefix + session.ENDED_ROUTE
        request.scope["query_string"] = urlencode({"target": wanted}).encode()
        return self._app

    def _is_our_name(self, name: str) -> bool:
        """Another site can point its own name at this server, but cannot make a browser send a bare address."""
        if name in self._names:
            return True
        address = ip_address(name)
        return address is not None and (address.is_loopback or not self._settings.on_loopback)

    def _is_cross_site(self, request: Request) -> bool:
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        # Browsers send only Origin over plain HTTP, and programs send neither.
        origin = request.headers.get("origin")
        if origin is None or origin.partition("://")[2].lower() == request.headers["host"].lower():
            return False
        # A proxy may have replaced Host, and then serves a public name on the default port.
        return origin.partition("://")[2].lower() not in self._public_names

    def _named_user(self, request: Request) -> str:
        header = self._settings.identity_header
        if header and request.client and self._settings.is_proxy(request.client.host):
            return request.headers.get(header, "").strip()
        return ""

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and session.is_token(given, self._settings)


def _hostname(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""
