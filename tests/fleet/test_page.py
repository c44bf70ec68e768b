import html
import re
import shlex
from pathlib import Path

import pytest

from tests.fleet.test_work_list import LIMIT, STEP_LIMIT, run, write
from tests.jobs.samples import ECC, HEALTHY, USER_BUG, on_host
from tests.server.support import client_for, unknown_error
from triage.store.reports import expire_reports

PAGE = "/history/fleet"


@pytest.fixture
def client(tmp_path):
    return client_for(tmp_path, corpus=())


def section(page, name):
    return page.partition(f'id="{name}"')[2].partition("</section>")[0]


def links(page):
    return {html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"]+)', page.partition("<main")[2])}


def word(number):
    return f"w{'abcdefg'[number // 7]}{'hijklmn'[number % 7]}"


def test_the_empty_pages_command_names_the_database_in_full(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = re.search("<code>(triage scan.*?)</code>", client_for(Path("it's $HOME")).get(PAGE).text)[1]
    assert shlex.split(html.unescape(command))[-1] == str(tmp_path / "it's $HOME/triage.db")


def test_the_work_list_has_a_row_for_each_cause(client, scan, logs):
    write(logs, {"a.log": run(1, 3, gpus=8) + LIMIT, "b.log": STEP_LIMIT, "silent.log": run(1), "empty.log": ""})
    scan()
    page = client.get(PAGE).text
    work = section(page, "top")
    assert work.count("reached its Slurm time limit") == 1 and "2 fingerprints" in work
    assert "24 GPU-hours lost (known for 1 of 2 jobs)" in work and "2025-03-01 12:00" in work
    assert "silent.log" in section(page, "unfinished") and "<dt>empty</dt><dd>1</dd>" in page


def test_each_job_counts_under_its_own_category(client, scan, logs):
    write(logs, dict.fromkeys(("a.log", "b.log", "c.log"), USER_BUG))
    scan()
    with client.app.state.site.writing() as db:
        db.execute("update scanned_jobs set category = 'network' where name = 'a.log'")
    rows = re.findall(r'scope="row">(\w+)<.*?number">(\d+)', section(client.get(PAGE).text, "categories"), re.DOTALL)
    assert rows == [("application", "2"), ("network", "1")]


def test_no_link_is_dead_before_or_after_expiry(client, scan, logs):
    write(logs, {f"{job}.log": on_host("node07", ECC) for job in range(3)}, days_ago=40)
    scan()
    write(logs, {"odd.log": unknown_error("cog")}, days_ago=40)
    scan()
    for expired in (False, True):
        found = links(client.get(PAGE).text)
        found |= {inner for link in found if link.startswith(PAGE) for inner in links(client.get(link).text)}
        assert {link: status for link in found if (status := client.get(link).status_code) != 200} == {}
        assert "/hosts/node07" in found and any(link.startswith("/r/") for link in found) != expired
        with client.app.state.site.connection() as db:
            expire_reports(db, 30)


def test_hosts_get_no_all_clear_from_logs_that_name_none(client, scan, logs):
    write(logs, {"good.log": HEALTHY, "bad.log": ECC})
    scan()
    assert "That clears none: no host is named by 2 jobs" in section(client.get(PAGE).text, "hosts")
    write(logs, {f"{job}.log": on_host("node07", ECC) for job in range(10)})
    scan()
    assert 'href="/hosts/node07"' in section(client.get(PAGE).text, "hosts")


def test_what_is_new_shows_when_all_is_new(client, scan, logs):
    write(logs, {"good.log": HEALTHY})
    scan()
    write(logs, {"bad.log": unknown_error("cog")})
    scan()
    assert "the cog is bent" in section(client.get(PAGE).text, "new")


def test_every_list_can_be_read_to_its_end(client, scan, logs):
    scan()
    names = list(map(word, range(30)))
    for name in names:
        write(logs, {f"{name}.log": unknown_error(name), f"{name}-open.log": run(1), f"{name}.py": ""})
        write(logs, {f"{name}-ecc.log": ECC})
    scan()
    first = client.get(PAGE).text
    lists = dict.fromkeys(("top", "new", "unfinished", "unreadable"), first)
    lists["jobs"] = client.get(next(link for link in links(first) if "jobs_of=" in link and "ecc" in link)).text
    for list_name, page in lists.items():
        start = section(page, list_name)
        rest = client.get(html.unescape(re.search(r'rel="next" href="([^"]+)', start)[1])).text
        assert [name for name in names if name not in start + section(rest, list_name)] == [], list_name
