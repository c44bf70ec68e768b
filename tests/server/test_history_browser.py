"""Votes, notes and hosts, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.compatibility.release import run_triage
from tests.server import test_browser
from tests.server.support import serving, unknown_error
from tests.server.test_browser import diagnose

browser, address = test_browser.browser, test_browser.address
signed_in, page = test_browser.signed_in, test_browser.page

XID = "Dec 20 10:00:00 {} kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n"
COMMANDS = f"for f in *.pt; do\n  echo `basename $f` {'--a-long-option ' * 9}\ndone\n"
NOTE = f"Set `MASTER_ADDR=$(hostname)`, then:\n```sh\n{COMMANDS}```"


@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "plain"])
def test_a_double_click_stores_one_note_and_one_vote(browser, signed_in, address, scripts):
    with browser.new_context(storage_state=signed_in.storage_state(), java_script_enabled=scripts) as context:
        page = context.new_page()
        page.goto(f"{address}/")
        diagnose(page, unknown_error("latch" if scripts else "bolt"))
        page.get_by_label("Wrong").check()
        page.get_by_label("What fixed it?").fill("Oil it")
        # The server gets the form twice, even where the browser lets only one of the clicks through.
        page.route("**/feedback", lambda route: (route.fetch(), route.continue_()))
        page.get_by_role("button", name="Save").dblclick()
        expect(page.locator(".votes")).to_contain_text("0 marked it right, 1 wrong")
        expect(page.locator(".note")).to_have_count(1)


def test_a_vote_is_changed_and_withdrawn(page):
    diagnose(page, unknown_error("pawl"))
    for verdict, said in ("Right", "1 marked it right, 0 wrong"), ("Wrong", "0 marked it right, 1 wrong"):
        page.get_by_label(verdict, exact=True).check()
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".votes")).to_contain_text(said)
        expect(page.get_by_label(verdict, exact=True)).to_be_checked()
    page.get_by_role("button", name="Withdraw my vote").click()
    expect(page.locator(".votes")).to_have_count(0)


def test_a_notes_commands_are_copied_as_typed_and_fit_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    diagnose(page, unknown_error("ratchet"))
    page.get_by_label("What fixed it?").fill(NOTE)
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".said p")).to_have_text("Set `MASTER_ADDR=$(hostname)`, then:")
    page.locator(".said pre").select_text()
    assert page.evaluate("getSelection().toString()").strip() == COMMANDS.strip()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_results_host_leads_to_its_jobs(page, address):
    for host in ("node07", "node07.cluster.local"):
        page.goto(f"{address}/")
        diagnose(page, XID.format(host))
    result = page.url
    page.get_by_role("link", name="node07.cluster.local", exact=True).click()
    expect(page.locator("h1")).to_have_text("node07")
    expect(page.locator(".listing td.grow")).to_have_count(2)
    page.locator(".listing td.grow > a").first.click()
    expect(page).to_have_url(result)


@pytest.mark.parametrize("width", [360, 1280])
def test_a_suspect_hosts_long_name_shows_its_end(browser, tmp_path, width):
    (logs := tmp_path / "logs").mkdir()
    for job in range(4):
        (logs / f"{job}.log").write_text(XID.format(f"gpu-worker-pool-west-h100-ondemand-{job % 2}"))
    run_triage("scan", logs, "--db", tmp_path / "triage.db")
    with serving(tmp_path) as (address, _), browser.new_context(viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        page.goto(f"{address}/history/fleet")
        expect(page.locator("#hosts a")).to_have_count(2)
        boxes = page.locator("#hosts, #hosts [scope=row]")
        assert boxes.evaluate_all("boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length") == 0
