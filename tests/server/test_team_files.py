"""A team's folder that holds an unfinished draft, or a file with a mistake."""

import subprocess
import sys

import httpx
import pytest

import triage
from tests.server.support import TOKEN, client_for, post, serving, unknown_error
from triage import InputError
from triage.authoring.drafting import draft
from triage.knowledge.base import load_sound_files

DRAFT = draft(triage.analyze(text=unknown_error("sprocket"), corpus=()).failures[0])
MASK = "[[secret]]\nid = 'badge'\npattern = 'badge-(?P<secret>\\d+)'\nmatch = 'badge-1'\nmiss = 'badge'\n"


def cause(word, extra=""):
    return f"""
        title = "The {word} is bent"
        library = "team"
        category = "hardware"
        explanation = "It happens."
        confirm = "Look."
        signatures = ['the {word} is bent']
        examples = ["ZorpError: the {word} is bent"]
        near_misses = ["ZorpError: the {word} is fine"]
        {extra}
        [[remedy]]
        text = "Straighten it."
    """


@pytest.fixture
def folder(tmp_path):
    (ours := tmp_path / "ours").mkdir()
    (ours / "axle.toml").write_text(cause("axle"))
    (ours / "sprocket.toml").write_text(DRAFT)
    return ours


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "triage", *arguments], capture_output=True, text=True)


def test_the_server_starts_and_goes_on_without_the_faulty_files(tmp_path, folder):
    def cause_of(log):
        found = client.post("/api/triage", content=log).json()["failures"][0]["cause"]
        return found and found["id"]

    (folder / "typo.toml").write_text("title = <b>")
    with serving(tmp_path, "--corpus", folder) as (address, run), httpx.Client(base_url=address, timeout=60) as client:
        assert f"skipped {folder / 'sprocket.toml'}: it is an unfinished draft" in run.said_first
        assert f"skipped {folder / 'typo.toml'}: not valid TOML" in run.said_first
        page = client.get("/history").text
        assert "2 team files are not in use" in page and "ours/sprocket.toml" in page and str(tmp_path) not in page
        assert cause_of("step 1 loss 2.5\n" * 100_000 + unknown_error("axle")) == "axle"
        (folder / "axle.toml").write_text(cause("crank"))
        assert (cause_of(unknown_error("crank")), cause_of(unknown_error("axle"))) == ("axle", None)
        for name in ("typo", "sprocket"):
            (folder / f"{name}.toml").unlink()
        assert "not in use" not in client.get("/history").text


def test_a_file_that_needs_a_skipped_one_is_skipped_too(folder):
    (folder / "child.toml").write_text(cause("child", "refines = ['sprocket']"))
    (folder / "grandchild.toml").write_text(cause("grandchild", "refines = ['child']"))
    (folder / "gone.toml").symlink_to("nowhere")
    knowledge = load_sound_files(folder)
    assert {path.stem for path in knowledge.skipped} == {"sprocket", "child", "grandchild", "gone"}
    assert knowledge.cause("axle") and not knowledge.cause("grandchild")
    (folder / "gone.toml").unlink()
    assert len(load_sound_files(folder).skipped) == 3


def test_only_those_let_in_are_told(tmp_path, folder):
    client = client_for(tmp_path, corpus=(folder,), token=TOKEN)
    assert "sprocket" not in client.get("/login").text + client.get("/static/nothing").text
    assert "sprocket" in client.post("/login", data={"token": TOKEN}).text


def test_nothing_is_stored_while_a_teams_masks_are_missing(tmp_path, folder):
    (rules := folder / "signatures").mkdir()
    (rules / "masks.toml").write_text(MASK)
    (rules / "other.toml").write_text("[[rule")
    log = unknown_error("badge-31415926")
    with client_for(tmp_path, corpus=(folder,)) as client:
        assert "31415926" not in client.get(post(client, log)).text
        (rules / "masks.toml").write_text(MASK + "typo")
        refused = client.post("/api/triage", content=log)
        assert refused.status_code == 503 and "ours/signatures/masks.toml" in refused.json()["detail"]
        assert "31415926" not in refused.text + client.get("/history").text
        assert "the badge-*** is bent" in client.get("/history").text and client.get("/causes").is_success
    with pytest.raises(InputError, match="masks.toml: not valid TOML"):
        client_for(tmp_path, corpus=(folder,))


def test_a_missing_folder_stops_the_start_in_one_line(tmp_path):
    run = command("serve", "--port", "0", "--db", tmp_path / "db", "--corpus", tmp_path / "nowhere")
    assert (run.returncode, run.stderr) == (2, f"triage: {tmp_path / 'nowhere'}: no such folder\n")


@pytest.mark.parametrize("scanning", [False, True])
def test_a_command_skips_a_draft_and_says_so_once(tmp_path, folder, scanning):
    (jobs := tmp_path / "jobs").mkdir()
    (jobs / "job.log").write_text(unknown_error("axle"))
    run = command(*["scan", "--db", tmp_path / "db"] * scanning, jobs, "--corpus", folder)
    assert run.returncode == 0 and "The axle is bent" in run.stdout
    assert run.stderr.count("sprocket.toml: it is an unfinished draft") == 1


def test_outside_the_server_any_other_mistake_is_refused(folder):
    (folder / "typo.toml").write_text("title =")
    with pytest.raises(InputError, match="typo.toml: not valid TOML"):
        triage.analyze(text="x", corpus=folder)


def test_the_check_fails_on_a_draft(folder):
    run = command("corpus", "check", folder)
    assert run.returncode == 1 and "sprocket.toml: title: is still to be written" in run.stdout
