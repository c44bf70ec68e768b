"""Looking a log up and reading its result, in a real Chromium."""

import os

import pytest
from playwright.sync_api import expect

import triage
from tests import exports
from tests.server import test_browser
from tests.server.support import AMBIGUOUS, HANG, OUT_OF_MEMORY, TOKEN, unknown_error
from tests.server.test_browser import PLAIN_HOST, clipboard, diagnose

browser, address = test_browser.browser, test_browser.address
signed_in, page = test_browser.signed_in, test_browser.page


def choose(page, path, text, selector="#files"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 0))
    page.locator(selector).set_input_files(path)


def posts_of(page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    return posts


@pytest.mark.parametrize("log", [HANG, OUT_OF_MEMORY, AMBIGUOUS], ids=["hang", "memory", "ambiguous"])
def test_the_first_step_is_on_the_first_screen_with_team_notes(page, log):
    diagnose(page, log.decode())
    for number in range(3):
        page.request.post(f"{page.url}/feedback", form={"fix": f"Note {number}: " + "rebuild the image, " * 20})
    page.reload()
    expect(page.locator(".team-notes .note")).to_have_count(3)
    for width, height in (390, 844), (1280, 800):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator(".steps li").first).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_paste_keeps_the_files_line_numbers_and_evidence_opens_its_line(page):
    page.evaluate("text => navigator.clipboard.writeText(text)", HANG.decode())
    page.locator("#text").press("Control+V")
    diagnose(page)
    expect(page.locator(".line.primary")).to_have_id("L34")
    link = page.locator(".key a").last
    for _ in range(2):
        link.click()
        expect(page.locator(".line:target")).to_be_in_viewport()
        page.locator(".line:target").evaluate("line => line.closest('details').open = false")


def test_text_that_is_inserted_whole_keeps_the_files_line_numbers(page):
    page.locator("#text").focus()
    page.keyboard.insert_text(HANG.decode())
    diagnose(page)
    expect(page.locator(".line.primary")).to_have_id("L34")


@pytest.mark.parametrize(("host", "log"), [("127.0.0.1", HANG), (PLAIN_HOST, OUT_OF_MEMORY)], ids=["secure", "plain"])
def test_the_brief_is_copied_with_or_without_a_secure_context(page, signed_in, address, host, log):
    with signed_in.new_page() as tab:
        tab.set_extra_http_headers({"Authorization": f"Bearer {TOKEN}"})
        tab.goto(f"{address}/".replace("127.0.0.1", host))
        assert tab.evaluate("isSecureContext") == (host != PLAIN_HOST)
        tab.locator("#files").set_input_files({"name": "log", "mimeType": "", "buffer": log})
        diagnose(tab)
        tab.get_by_role("button", name="Copy for an assistant").click()
        expect(tab.get_by_role("status")).to_have_text("Copied")
    assert clipboard(page) == triage.analyze(log, digest=True).to_brief()


def test_an_answer_is_corrected_and_withdrawn(page):
    diagnose(page, AMBIGUOUS.decode())
    first = page.locator("h1").inner_text()
    page.get_by_label("Which GPU").fill("5090")
    page.get_by_label("MXFP8").select_option("Yes")
    page.get_by_label("transformer-engine").fill("the newest")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not understood")
    page.get_by_label("transformer-engine").fill("v2.5")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("MXFP8 training")
    page.locator(".questions").evaluate("questions => questions.open = true")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator("h1")).to_have_text(first)


def test_files_of_one_name_are_all_kept_but_one_file_only_once(page, tmp_path):
    # They are equal in size and in time, as files from one archive may be.
    for rank, part in enumerate(("boom", "mast", "mast")):
        choose(page, tmp_path / str(rank) / "stderr.log", unknown_error(part))
    choose(page, tmp_path / "last.log", "step 1\n")
    expect(page.locator("#chosen")).to_contain_text("3 files, 1 KB: stderr.log, stderr.log (2), last.log")
    diagnose(page)
    expect(page.locator("main")).to_contain_text("the boom is bent")
    expect(page.locator("main")).to_contain_text("the mast is bent")


def test_a_folders_export_is_sent(page, tmp_path):
    (tmp_path / "export.csv").write_text(exports.kibana(exports.rows_of(unknown_error("keel"))))
    (tmp_path / "job.out").write_text("step 1\n")
    page.locator("#folder").set_input_files(tmp_path)
    diagnose(page)
    expect(page.locator("h1")).to_contain_text("the keel is bent")


def test_diagnose_stays_locked_while_the_result_loads(page):
    # An answer with no content leaves the browser where it is, as a slow page does.
    page.route("**/r/*", lambda route: route.fulfill(status=204))
    page.locator("#text").fill(unknown_error("rudder"))
    with page.expect_response("**/r/*"):
        page.get_by_role("button", name="Diagnose").click()
    expect(page.get_by_role("button", name="Diagnose")).to_be_disabled()


def test_a_double_click_sends_a_form_once(page):
    diagnose(page, unknown_error("tiller"))
    page.route("**/feedback", lambda route: route.fulfill(status=204))
    posts = posts_of(page)
    page.get_by_label("What fixed it?").fill("Oil it")
    with page.expect_response("**/feedback"):
        page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Save").click()
    page.reload()
    assert len(posts) == 1


def test_a_result_is_compared_with_a_good_log(page, tmp_path):
    diagnose(page, "PyTorch version: 2.8.0\n" + unknown_error("winch"))
    page.get_by_role("link", name="Compare with a good log").click()
    choose(page, tmp_path / "good.log", "PyTorch version: 2.7.1\nTraining completed\n", "[name=good]")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".changes")).to_contain_text("2.7.1 → 2.8.0")
    page.locator(".new-lines a").click()
    expect(page.locator(".line:target")).to_contain_text("the winch is bent")


def test_a_second_file_adds_to_the_good_run_until_they_are_removed(page, tmp_path):
    diagnose(page, "PyTorch version: 2.8.0\n" + unknown_error("capstan"))
    page.get_by_role("link", name="Compare with a good log").click()
    choose(page, tmp_path / "mistake.log", "PyTorch version: 2.1.0\n", "[name=good]")
    page.get_by_role("button", name="Remove the files").click()
    for rank, text in enumerate(("PyTorch version: 2.7.1\n", "Training completed\n")):
        choose(page, tmp_path / str(rank) / "stderr.log", text, "[name=good]")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".facts")).to_contain_text("stderr.log and 1 more file")
    expect(page.locator(".changes")).to_contain_text("2.7.1 → 2.8.0")
