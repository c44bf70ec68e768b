import base64
import hashlib

import pytest

import triage
from tests.logs import first, traceback
from tests.masking.samples import BASE64, FORMS, HARMLESS, HEX, MIXED, PARTICULAR, database_text, shows
from tests.server.support import client_for, post
from triage.engine import load_knowledge
from triage.github.answering import comment
from triage.rendering import markdown, terminal

KNOWLEDGE = load_knowledge(())
mask = KNOWLEDGE.signatures.mask_secrets


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def client(folder):
    with client_for(folder) as client:
        yield client


@pytest.mark.parametrize("secret", [HEX, MIXED, BASE64])
def test_the_secret_goes_and_the_name_stays(secret):
    # A cookie goes whole, and a short last field of a query cannot be told from the end of a password.
    forms = [form for form in FORMS if "Cookie" not in form and "&x=" not in form]
    assert [mask(form.replace("{}", secret)) for form in forms] == [form.replace("{}", "***") for form in forms]


@pytest.mark.parametrize(("form", "secret"), [*((form, HEX) for form in FORMS), *PARTICULAR])
def test_no_output_shows_it(form, secret, client, folder):
    text = form.replace("{}", secret)
    log = f"using {text}\n" + traceback(f"RuntimeError: refused {text}", source=f"connect() # {text.splitlines()[0]}")
    report = triage.analyze(text=log)
    link = post(client, log)
    client.post(f"{link}/feedback", data={"fix": f"refused no more with {text}"}).raise_for_status()
    outputs = {
        "json": report.model_dump_json(),
        "terminal": terminal.render(report, verbose=True, explain=True),
        "markdown": markdown.render(report),
        "comment": comment.job_summary(report, KNOWLEDGE),
        "result page": client.get(link).text,
        "home page": client.get("/").text,
        "database": database_text(folder),
    }
    assert [name for name, output in outputs.items() if shows(secret, output) or "refused" not in output] == []


@pytest.mark.parametrize("text", HARMLESS)
def test_what_is_no_secret_survives(text):
    assert mask(text) == text
    assert text in first(traceback(f"RuntimeError: refused {text}")).excerpt[-1].text


def test_masking_twice_changes_nothing():
    once = [mask(form.replace("{}", secret)) for form, secret in [*((form, HEX) for form in FORMS), *PARTICULAR]]
    assert [mask(text) for text in once] == once


def test_a_fact_is_judged_with_its_name():
    report = triage.analyze(text=traceback("ValueError: bad"), facts={"WANDB_API_KEY": HEX, "commit": HEX})
    assert (report.environment["WANDB_API_KEY"], report.environment["commit"]) == ("***", HEX)


def test_a_team_adds_a_name(tmp_path):
    (tmp_path / "signatures").mkdir()
    (tmp_path / "signatures/team.toml").write_text(
        "[[phrase]]\nname = 'secret-name'\npattern = 'ticket'\nmatch = 'ticket'\nmiss = 'tick'\n"
    )
    log = traceback(f"ValueError: bad ticket {HEX}")
    assert HEX in first(log).primary.text and first(log, corpus=[tmp_path]).primary.text.endswith("ticket ***")


def test_an_entity_for_an_unseen_character_does_not_split_a_token():
    assert first(traceback(f"RuntimeError: refused hf_Ab3&#8203;{MIXED}")).primary.text == "RuntimeError: refused ***"


@pytest.mark.parametrize("before", [0, 2])
@pytest.mark.parametrize("error", ["ValueError: " + "no " * words for words in (5, 18, 22, 36)])
def test_a_key_is_masked_in_a_log_that_looks_wrapped_and_without_its_first_line(before, error):
    rows = [base64.b64encode(hashlib.sha384(bytes([row])).digest()).decode() for row in range(26)]
    key = ["-----BEGIN RSA PRIVATE KEY-----", *rows, "Zq8vN2xLk7Rw==", "-----END RSA PRIVATE KEY-----"]
    log = "loading the configuration\n" + "\n".join(key[before:]) + "\n" + traceback(error)
    shown = triage.analyze(text=log, digest=True).model_dump_json()
    assert [row for row in key[1:-1] if row in shown] == [] and "loading the configuration" in shown
