"""The server behind a real nginx, which ends TLS and serves it under a prefix."""

import re

import httpx
import pytest

from tests.server.nginx import tls_proxy
from tests.server.support import HANG, TOKEN

LARGE = b"step 1 loss 2.5\n" * 100_000 + HANG


@pytest.fixture(scope="module", params=["", "/"], ids=["prefix passed on", "prefix stripped"])
def proxy(request, prefixed_server, tmp_path_factory):
    with tls_proxy(tmp_path_factory.mktemp("nginx"), prefixed_server + request.param) as running:
        yield running


@pytest.fixture
def visitor(proxy):
    """Sends what a browser does that knows no Sec-Fetch-Site."""
    address, trust = proxy
    headers = {"accept": "text/html", "origin": address.removesuffix("/triage")}
    options = {"follow_redirects": True, "timeout": 60, "trust_env": False}
    with httpx.Client(base_url=address, verify=trust, headers=headers, **options) as client:
        yield client


def test_sign_in_upload_and_sign_out(proxy, visitor):
    address, _ = proxy
    assert visitor.get("/history?page=1").url == f"{address}/login?next=/history%3Fpage%3D1"
    assert visitor.post("/login", data={"token": TOKEN, "next": "/history?page=1"}).url == f"{address}/history?page=1"
    (cookie,) = visitor.cookies.jar
    assert cookie.secure and cookie.path == "/triage" and cookie.has_nonstandard_attr("HttpOnly")

    result = visitor.post("/lookup", files={"files": ("job.log", LARGE)})
    assert str(result.url).startswith(f"{address}/r/") and "never reached the collective" in result.text
    assets = re.findall(r'(?:href|src)="(/[^"]*/static/[^"]+)"', result.text)
    assert assets and all(visitor.get(result.url.join(asset)).is_success for asset in assets)

    assert "You are signed out" in visitor.post("/logout").text and cookie.name not in visitor.cookies
    assert visitor.get(result.url).url.path == "/triage/login"


def test_an_upload_with_no_sign_in_gets_the_form(visitor):
    refused = visitor.post("/lookup", files={"files": ("job.log", LARGE)})
    assert refused.status_code == 401 and 'action="/triage/login"' in refused.text


def test_another_site_cannot_sign_in(visitor):
    assert visitor.post("/login", data={"token": TOKEN}, headers={"origin": "https://other.example"}).status_code == 403


def test_the_api_links_through_the_proxy(visitor):
    visitor.headers = {"authorization": f"Bearer {TOKEN}"}
    answer = visitor.post("/api/triage", content=HANG)
    assert answer.json()["failures"][0]["origin"]["rank"] == 2
    assert visitor.get(answer.url.join(answer.headers["location"])).is_success
