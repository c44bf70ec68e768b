"""Looks logs up on the page, in Chromium: is the first step on the first screen, and does the evidence open its line?

python benchmarks/result_page.py LOG_OR_FOLDER...
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

SCREENS = {"phone": (390, 844), "desktop": (1280, 800)}
NOTES = 2
NOTE = "We hit this after the image was rebuilt. Pinning the old tag and clearing the cache on every node fixed it."
EVIDENCE = {
    "how it spread": ".key li",
    "fallout": ".fallout li",
    "because": ".because li",
    "chain": ".chain li",
    "notes": "main > section > .aside-notes li",
    "facts": ".facts dd",
    "ending": ".outcome, main > .verdict",
}
OPENS_A_LINE = """entries => entries.map(entry => {
    const link = entry.querySelector('a[href^="#"]');
    return Boolean(link && document.getElementById(link.hash.slice(1))?.matches('.line'));
})"""


@contextmanager
def serving() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "triage", "serve", "--port", "0", "--workers", "1", "--db", f"{folder}/db"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                yield re.findall(r"http://\S+(?=/ )", server.stderr.readline())[0]
            finally:
                server.terminate()


def look_up(page: Page, address: str, path: Path) -> str:
    page.goto(address)
    page.locator("#folder" if path.is_dir() else "#files").set_input_files(path)
    page.get_by_role("button", name="Diagnose").click()
    page.wait_for_url("**/r/*")
    return page.url


def first_screens(page: Page, label: str) -> Iterator[tuple[str, bool]]:
    """The whole step counts, with its command."""
    for screen, (width, height) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        bottom = page.locator(".steps li").first.evaluate("step => step.getBoundingClientRect().bottom + scrollY")
        yield f"first step, {screen}{label}", bottom <= height


def measure(page: Page, link: str) -> Iterator[tuple[str, bool]]:
    for kind, selector in EVIDENCE.items():
        yield from ((f"links, {kind}", opens) for opens in page.locator(selector).evaluate_all(OPENS_A_LINE))
    if page.locator(".steps li").count():
        yield from first_screens(page, "")
        for number in range(NOTES):
            page.request.post(f"{link}/feedback", form={"fix": f"{NOTE} ({number})"})
        page.reload()
        yield from first_screens(page, f", {NOTES} notes")
    page.request.post(f"{link}/delete")


def main(paths: list[Path]) -> None:
    counts: Counter[tuple[str, bool]] = Counter()
    with serving() as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for path in paths:
            found = Counter(measure(page, look_up(page, address, path)))
            counts += found
            if missed := [name for name, met in found if not met]:
                print(f"{path.name}: {'; '.join(missed)}", file=sys.stderr)
    for name in sorted({name for name, _ in counts}):
        print(f"{name}: {counts[name, True]} of {counts[name, True] + counts[name, False]}")


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
