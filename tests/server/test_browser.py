"""The page in a real Chromium, behind a token and under a path prefix."""

import gzip
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.support import AMBIGUOUS, HANG, OUT_OF_MEMORY, TOKEN, serving, unknown_error

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# A name for loopback that, unlike `localhost`, makes no secure context.
PLAIN_HOST = "triage.test"
MARKUP = """<script>document.title='ran'</script><img src=x onerror="document.title='ran'">"'></pre><b id=live>"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no Chromium: run .ci/install-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*QUIET, f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1"]
        )


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    options = "--prefix", "/triage", "--max-upload-mb", "8", "--allow-host", PLAIN_HOST
    with serving(tmp_path_factory.mktemp("browser"), *options, TRIAGE_TOKEN=TOKEN) as (address, _):
        yield address


@pytest.fixture(scope="module")
def signed_in(browser, address):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.goto(f"{address}/history")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{address}/history")
        page.close()
        yield context


@pytest.fixture
def page(signed_in, address):
    """Fails a test on a script error, a breach of the content policy, or a request outside the prefix."""
    page, faults = signed_in.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    # A test can press a key before the page's autofocus has run, which Chromium mentions.
    harmless = ("status of 400", "Autofocus processing was blocked")
    page.on("console", lambda message: any(map(message.text.__contains__, harmless)) or faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(f"{address}/") or faults.append(request.url))
    page.goto(f"{address}/")
    yield page
    page.close()
    assert not faults


def diagnose(page, text=None):
    if text is not None:
        page.get_by_label("Log, error or code").fill(text)
    page.get_by_role("button", name="Diagnose").click()
    page.wait_for_url("**/r/*")


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_paste_copy_and_permalink(page):
    diagnose(page, HANG.decode())
    expect(page.locator("h1")).to_contain_text("never reached the collective")
    expect(page.locator(".lane.origin")).to_contain_text("rank 2")
    page.get_by_role("button", name="Copy the command").first.click()
    assert clipboard(page).startswith("triage run --stall")
    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined, configurable: true})")
    page.get_by_role("button", name="Copy as Markdown").click()
    page.evaluate("delete navigator.clipboard")
    assert clipboard(page).startswith("**Failed at step 8 of 12.**\n\n### One rank never reached")

    folded = page.locator(".log details .line[id]").last
    expect(folded).to_be_hidden()
    link = f"{page.url}#{folded.get_attribute('id')}"
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(".line:target")).to_be_in_viewport()
    expect(page.locator(".line.primary")).to_contain_text("Watchdog caught")


def test_upload_of_an_archive_shows_progress(page):
    page.locator("#files").set_input_files({"name": "job.gz", "mimeType": "", "buffer": gzip.compress(OUT_OF_MEMORY)})
    page.get_by_role("button", name="Diagnose").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator("h1")).to_have_text("One tensor is too large for the GPU")
    expect(page.locator(".log summary").first).to_contain_text("fallout")


def test_a_folder_is_one_job_without_its_code(page, tmp_path):
    for name, text in {"a.out": "step 1\n", "b.err": unknown_error("cam"), "train.py": unknown_error("code")}.items():
        (tmp_path / name).write_text(text)
    page.locator("#folder").set_input_files(tmp_path)
    expect(page.locator("#chosen")).to_contain_text(re.compile("2 files.*left out 1 file"))
    diagnose(page)
    expect(page.locator(".headline")).to_have_text(["ZorpError: the cam is bent"])


def test_a_dropped_file(page):
    transfer = page.evaluate_handle(
        "text => { const t = new DataTransfer(); t.items.add(new File([text], 'dropped.log')); return t }",
        unknown_error("piston"),
    )
    page.dispatch_event("#text", "drop", {"dataTransfer": transfer})
    expect(page.locator("#chosen")).to_contain_text("dropped.log")
    diagnose(page)
    expect(page.locator("h1")).to_contain_text("piston")


@pytest.mark.parametrize(
    ("content", "said"), [(b"x" * 9_000_000, "limit of 8 MB"), (bytes(range(256)), "not text")], ids=["large", "binary"]
)
def test_a_refused_upload_says_why_and_keeps_the_choice(page, content, said, tmp_path):
    (tmp_path / "data").write_bytes(content)
    page.locator("#files").set_input_files(tmp_path / "data")
    page.get_by_role("button", name="Diagnose").click()
    expect(page.get_by_role("alert")).to_contain_text(said)
    expect(page.locator("#chosen")).to_be_visible()


def test_search(page):
    page.get_by_role("link", name="Causes", exact=True).click()
    page.get_by_label("GPU", exact=False).last.select_option("RTX 5090")
    page.get_by_role("searchbox").fill('"suitable cuBLAS')
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Transformer Engine before 2.3").click()
    expect(page.locator(".command")).to_contain_text("pip install")


def test_answering_a_question_settles_the_cause(page):
    diagnose(page, AMBIGUOUS.decode())
    page.get_by_label("Which GPU").fill("RTX 5090")
    page.get_by_label("transformer-engine").fill("2.1.0")
    page.get_by_role("button", name="Answer again").click()
    expect(page.locator("h1")).to_contain_text("Transformer Engine before 2.3")


def test_lookup_feedback_and_deletion_by_keyboard_alone(page, address):
    def tab_to(selector):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def look_up():
        page.goto(f"{address}/")
        expect(page.locator("#text")).to_be_focused()
        page.keyboard.insert_text(unknown_error("rotor"))
        page.keyboard.press("Control+Enter")
        page.wait_for_url("**/r/*")

    tab_to("#folder")
    look_up()
    tab_to("[name=verdict]")
    page.keyboard.press("Space")
    tab_to("[name=fix]")
    page.keyboard.type("Reseat the rotor")
    tab_to(".feedback button")
    page.keyboard.press("Enter")
    expect(page.locator(".votes")).to_contain_text("1 marked it right")
    look_up()
    expect(page.locator(".team-notes")).to_contain_text("Reseat the rotor")
    expect(page.locator(".seen")).to_contain_text("Seen 2 times")
    for control in (".confirm summary", ".confirm button"):
        tab_to(control)
        page.keyboard.press("Enter")
    expect(page.get_by_role("row").filter(has_text="rotor").locator(".number")).to_have_text("1")


def test_a_log_full_of_html_stays_text(page, address):
    def assert_inert():
        expect(page.locator("main")).to_contain_text("<script>")
        assert page.locator("main script, main img, #live").count() == 0 and page.title() != "ran"

    log = f'{MARKUP}\nTraceback (most recent call last):\n  File "<b id=live>.py", line 1, in f\nZorpError: {MARKUP}\n'
    page.locator("#files").set_input_files({"name": "<b id=live>.log", "mimeType": "", "buffer": log.encode()})
    assert page.locator("#live").count() == 0
    diagnose(page)
    page.get_by_label("What fixed it?").fill(f"`{MARKUP}` {MARKUP}")
    page.get_by_label("Your name").fill("<b id=live>")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".team-notes")).to_contain_text(MARKUP)
    assert_inert()
    for link in (page.locator(".seen a").evaluate("a => a.href"), f"{address}/history", f"{address}/"):
        page.goto(link)
        assert_inert()
    page.goto(f"{address}/causes?q={MARKUP}")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)


def test_nothing_overflows_a_phone(page, address):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", "/examples/hung-rank", "/examples/one-line", "/causes?q=Xid+79", "/history", "/history/fleet"):
        page.goto(address + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_it_works_without_scripts(browser, signed_in, address):
    with browser.new_context(java_script_enabled=False, storage_state=signed_in.storage_state()) as context:
        page = context.new_page()
        page.goto(f"{address}/")
        diagnose(page, unknown_error("valve"))
        expect(page.locator("h1")).to_contain_text("valve")
