"""Signing in and out in a real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.support import TOKEN, serving, unknown_error
from tests.server.test_browser import browser  # noqa: F401


@pytest.fixture
def address(prefixed_server):
    return f"{prefixed_server}/triage"


@pytest.fixture
def page(request, browser, address):  # noqa: F811
    with browser.new_context(java_script_enabled=getattr(request, "param", True)) as context:
        page = context.new_page()
        page.goto(f"{address}/")
        sign_in(page)
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        yield page


def sign_in(page, token=TOKEN):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def look_up(page, word):
    page.locator("#text").fill(unknown_error(word))
    page.get_by_role("button", name="Diagnose").click()
    page.wait_for_url("**/r/*")
    return page.url


with_and_without_scripts = pytest.mark.parametrize("page", [True, False], ids=["scripts", "none"], indirect=True)


@with_and_without_scripts
def test_a_link_to_a_line_survives_signing_in(page):
    link = f"{look_up(page, 'spindle')}?from=mail#L3"
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).to_contain_text("You are signed out")
    page.goto(link)
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    sign_in(page)
    expect(page).to_have_url(link)
    expect(page.locator(".line:target")).to_contain_text("spindle")


def test_going_back_after_signing_out_asks_for_the_token(page):
    look_up(page, "latchkey")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).to_contain_text("You are signed out")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Sign in")


@with_and_without_scripts
def test_a_note_survives_an_ended_sign_in(page, request):
    look_up(page, f"latch_{request.node.callspec.id}")
    page.get_by_label("What fixed it?").fill('Oil the "latch"\n& wait')
    page.context.clear_cookies()
    page.get_by_role("button", name="Save").click()
    sign_in(page)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.get_by_role("button", name="Send it again").click()
    expect(page.locator(".team-notes")).to_contain_text(re.compile(r'Oil the "latch"\s*& wait'))


def test_chosen_files_survive_an_ended_sign_in(page):
    page.locator("#files").set_input_files({"name": "a.log", "mimeType": "", "buffer": unknown_error("pawl").encode()})
    page.context.clear_cookies()
    page.get_by_role("button", name="Diagnose").click()
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    expect(page.locator("dialog")).to_have_count(0)
    expect(page.locator("#chosen")).to_contain_text("a.log")
    page.get_by_role("button", name="Diagnose").click()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    sign_in(page)
    expect(page.locator("h1")).to_contain_text("pawl")


def test_two_servers_on_one_host_keep_their_own_sign_ins(page, address, tmp_path):
    other_token = TOKEN.upper()
    with serving(tmp_path, TRIAGE_TOKEN=other_token) as (other, _):
        page.goto(f"{other}/history")
        sign_in(page, other_token)
        expect(page).to_have_url(f"{other}/history")
        for server in (address, other):
            page.goto(f"{server}/causes")
            assert page.url == f"{server}/causes"
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("main")).to_contain_text("You are signed out")
    page.goto(f"{address}/causes")
    assert page.url == f"{address}/causes"
