import hmac
import html
import re

import pytest

from tests.server.support import TOKEN, client_for, post, unknown_error

BROWSER = {"accept": "text/html"}
# As the first release named and made it.
RELEASED = "triage_session", hmac.new(TOKEN.encode(), b"session", "sha256").hexdigest()


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)">', page.text)
    return {html.unescape(name): html.unescape(value) for name, value in found}


def cookie_from(client, **options):
    response = client.post("/login", data={"token": TOKEN}, follow_redirects=False, **options)
    return response.headers["set-cookie"].partition(";")[0]


@pytest.mark.parametrize("wanted", ["/?from=mail", "/causes?q=a%26b+c%23&gpu=H100", "/causes/a%20b%3Fc"])
def test_the_address_wanted_survives_a_wrong_token(tmp_path, wanted):
    client = client_for(tmp_path, token=TOKEN)
    again = client.post("/login", data=hidden_fields(client.get(wanted, headers=BROWSER)) | {"token": "wrong"})
    signed_in = client.post("/login", data=hidden_fields(again) | {"token": TOKEN}, follow_redirects=False)
    assert signed_in.headers["location"] == wanted


def test_a_form_sent_after_the_end_is_kept_until_it_is_sent_again(tmp_path):
    typed = {"fix": 'Say "<b>" & go\r\non', "next": "a field of its own"}
    with client_for(tmp_path, token=TOKEN, prefix="/t") as client:
        link = post(client, unknown_error("hinge"), headers={"authorization": f"Bearer {TOKEN}"})
        asked = client.post(f"{link}/feedback", data=typed, headers=BROWSER)
        assert asked.status_code == 401 and "Your sign-in has ended" in asked.text
        asked = client.post("/t/login", data=hidden_fields(asked) | {"token": "wrong"})
        offered = client.post("/t/login", data=hidden_fields(asked) | {"token": TOKEN})
        assert f'action="{link}/feedback"' in offered.text and hidden_fields(offered) == typed
        assert TOKEN not in offered.text and "&amp; go" not in client.get(link).text


def test_a_kept_form_goes_nowhere_but_here(tmp_path):
    client = client_for(tmp_path, token=TOKEN)
    response = client.post("/login", data={"token": TOKEN, "target": "//other.example"}, follow_redirects=False)
    assert response.headers["location"] == "/"


@pytest.mark.parametrize("path", ["/lookup", "/api/triage", "/r/x/delete", "/login/ended"])
def test_a_browser_gets_a_page_and_a_program_json(tmp_path, path):
    client, files = client_for(tmp_path, token=TOKEN), {"files": ("job.log", b"x")}
    page = client.post(path, files=files, headers=BROWSER)
    assert page.status_code == 401 and "send it again" in page.text and 'action="/login"' in page.text
    assert "Bearer" in client.post(path, files=files).json()["detail"]


def test_each_server_of_a_host_has_its_own_cookie(tmp_path):
    (other := tmp_path / "other").mkdir()
    first = client_for(tmp_path, token=TOKEN)
    cookies = [
        cookie_from(first),
        cookie_from(first, headers={"host": "127.0.0.1:8001"}),
        cookie_from(client_for(tmp_path, token=TOKEN, prefix="/t")),
        cookie_from(client_for(other, token=TOKEN)),
    ]
    assert len({cookie.partition("=")[0] for cookie in cookies}) == len(cookies)
    restarted = client_for(tmp_path, token=TOKEN)
    assert [restarted.get("/history", headers={"cookie": one}).status_code for one in cookies] == [200, 401, 401, 401]


def test_a_released_cookie_signs_in_and_another_servers_is_no_obstacle(tmp_path):
    client, ours, theirs = client_for(tmp_path, token=TOKEN), "=".join(RELEASED), f"{RELEASED[0]}=0123"
    for cookies in ([ours, theirs], [theirs, ours], [cookie_from(client), theirs]):
        assert client.get("/history", headers={"cookie": "; ".join(cookies)}).is_success
    assert client.get("/history", headers={"cookie": theirs}).status_code == 401
    assert "set-cookie" not in client.post("/logout", headers={"cookie": theirs}, follow_redirects=False).headers


def test_signing_out_removes_a_released_cookie_too(tmp_path):
    client = client_for(tmp_path, token=TOKEN, prefix="/t")
    assert "Sign out" in client.post("/t/login", data={"token": TOKEN}).text
    client.cookies.set(*RELEASED, domain="127.0.0.1", path="/")
    assert client.post("/t/logout", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    for _ in range(2):
        page = client.post("/t/logout").text
        assert "You are signed out" in page and "Sign out" not in page
    assert client.get("/t/history").status_code == 401


def test_with_no_token_there_is_no_signing_out(client):
    assert "Sign out" not in client.get("/").text
