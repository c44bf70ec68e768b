import csv
import gzip
import io
import json
import os
import re
import shutil
import time
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from tests.compatibility.release import RELEASE
from tests.jobs.samples import ECC, HEALTHY, USER_BUG, count, on_host, traceback
from triage.fleet import summaries, table
from triage.fleet.work_list import work_list
from triage.store import fleet, history
from triage.store.opening import open_database
from triage.store.reports import DAY, expire_reports, load_report

LIMIT = "slurmstepd: error: *** JOB 7 ON node01 CANCELLED AT 2025-03-01T12:00:00 DUE TO TIME LIMIT ***\n"
STEP_LIMIT = LIMIT.replace("JOB 7", "STEP 7.0")
EXPORT = "timestamp,message\n" + "".join(
    f'2025-03-01T10:00:0{second}Z,"{line.replace(chr(34), chr(34) * 2)}"\n'
    for second, line in enumerate(ECC.splitlines())
)


def missing(module):
    return traceback(f"ModuleNotFoundError: No module named '{module}'")


def run(day, hours=3, gpus=None):
    """Ends at noon of that day of March 2025."""
    end = datetime(2025, 3, 1, 12) + timedelta(days=day - 1)
    steps = "".join(f"{end - timedelta(hours=hours - n)} step {n}/99 loss 0.{90 - n}\n" for n in range(hours + 1))
    return (f"world size: {gpus}\n" if gpus else "") + steps


def write(folder, files, days_ago=0):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (time.time() - days_ago * DAY,) * 2)


def as_json(summary):
    return json.loads(summaries.as_json(summary))


def as_text(summary):
    return " ".join(table.as_table(summary, 10, 100, False).split())


@pytest.fixture
def db(tmp_path):
    with closing(open_database(tmp_path / "triage.db")) as opened:
        yield opened


def test_one_cause_is_one_row_and_its_fingerprints_stay_groups(scan, logs):
    write(logs, {"a.log": LIMIT, "b.log": STEP_LIMIT, "c.log": STEP_LIMIT, "d.log": ECC})
    summary = scan()
    document = as_json(summary)
    assert [group["jobs"] for group in document["groups"]][0] == ["b.log", "c.log"] and len(document["groups"]) == 3
    limit, _ = document["work_list"]
    assert (limit["cause"], limit["count"]) == ("slurm-time-limit", 3)
    assert [kind["jobs"] for kind in limit["fingerprints"]] == [["b.log", "c.log"], ["a.log"]]
    assert as_text(summary).count("reached its Slurm time limit") == 1
    rows = [row for row in csv.DictReader(io.StringIO(summaries.as_csv(summary))) if row["kind"] == "work"]
    assert [row["count"] for row in rows] == ["3", "1"]


def test_unlike_causes_of_one_fingerprint_are_two_rows(scan, logs):
    def out_of_memory(asked, free, ours):
        return traceback(
            f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {asked} GiB. GPU 0 has a total capacity of"
            f" 79.00 GiB of which {free} GiB is free. Of the allocated memory {ours} GiB is allocated by PyTorch, and"
            " 0.10 GiB is reserved by PyTorch but unallocated."
        )

    write(logs, {"a.log": out_of_memory(900.0, 70.0, 8.0), "b.log": out_of_memory(2.0, 0.5, 77.5)})
    document = as_json(scan())
    assert [group["count"] for group in document["groups"]] == [2]
    assert len({item["cause"] for item in document["work_list"]}) == 2


def test_gpu_hours_are_counted_only_where_the_log_tells(scan, logs):
    jobs = {"a.log": run(1, 3, gpus=8), "b.log": run(4, 5, gpus=2), "no-gpus.log": run(2), "no-time.log": HEALTHY}
    write(logs, {name: text + USER_BUG for name, text in jobs.items()})
    summary = scan()
    [item] = as_json(summary)["work_list"]
    assert (item["gpu_hours"], item["gpu_hours_jobs"], item["count"]) == (3 * 8 + 5 * 2, 2, 4)
    assert "34 GPU-hours lost (known for 2 of 4 jobs)" in as_text(summary)
    assert (item["first_crash"][:16], item["last_crash"][:16]) == ("2025-03-01T12:00", "2025-03-04T12:00")
    assert item["last_crash_by"] == "log"


def test_a_log_without_times_is_dated_by_its_file_unless_that_is_a_copy(scan, logs):
    write(logs, {"old.log": USER_BUG}, days_ago=30)
    write(logs, {"copied.log": ECC, "dated.log": run(1)})
    summary = scan()
    items = {item["example"]: item for item in as_json(summary)["work_list"]}
    assert datetime.fromisoformat(items["old.log"]["last_crash"]).timestamp() == pytest.approx(
        (logs / "old.log").stat().st_mtime, abs=1
    )
    assert (items["old.log"]["last_crash_by"], items["old.log"]["still_happens"]) == ("file", True)
    assert (items["copied.log"]["last_crash_by"], items["copied.log"]["still_happens"]) == ("copy", None)
    assert "* is the file's" in as_text(summary) and "? rests on a copied file" in as_text(summary)


def test_a_time_without_a_year_is_the_last_such_before_the_file_was_written(scan, logs):
    write(logs, {"a.log": "".join(f"I1231 2{n}:00:00.1 7 train.py:9] step {n} loss 0.5\n" for n in range(4)) + ECC})
    os.utime(logs / "a.log", (datetime(2024, 1, 1, 1).timestamp(),) * 2)
    assert as_json(scan())["work_list"][0]["last_crash"].startswith("2023-12-31T23:00")


def test_a_checkout_of_logs_without_times_is_dated_by_its_names(scan, logs):
    write(logs, {"2024-11-08/21-21-27/a.log": ECC, "run-20250115_102737/a.log": ECC, "20251399-9999.log": USER_BUG})
    named, undated = as_json(summary := scan(recursive=True))["work_list"]
    assert (named["first_crash"][:19], named["last_crash"][:19]) == ("2024-11-08T21:21:27", "2025-01-15T10:27:37")
    assert (named["last_crash_by"], undated["last_crash_by"]) == ("name", "copy")
    assert "2025-01-15 10:27~" in as_text(summary)


def test_a_file_that_its_own_job_wrote_dates_it_better_than_its_name(scan, logs):
    write(logs, {f"{datetime.now() - timedelta(days=5):%F-%H-%M}.log": ECC})
    assert as_json(scan())["work_list"][0]["last_crash_by"] == "file"


@pytest.mark.parametrize(("days_between", "still_happens"), [(0, None), (0.01, True)])
def test_a_folder_that_was_written_at_once_does_not_tell_what_still_happens(scan, logs, days_between, still_happens):
    for job in range(12):
        write(logs, {f"{job}.log": HEALTHY if job else ECC}, days_ago=job * days_between)
    assert as_json(scan())["work_list"][0]["still_happens"] is still_happens


@pytest.mark.parametrize(("days", "source"), [((1, 2), "log"), ((-400, 2), "copy")])
def test_a_copied_log_takes_its_year_from_the_jobs_around_it(scan, logs, days, source):
    write(logs, {f"{day}.log": run(day) for day in days})
    write(logs, {"a.log": "".join(f"I0305 1{n}:00:00.1 7 train.py:9] step {n} loss 0.5\n" for n in range(4)) + ECC})
    [item] = as_json(scan())["work_list"]
    assert item["last_crash_by"] == source and (source == "copy" or item["last_crash"][:16] == "2025-03-05T13:00")


@pytest.mark.parametrize(
    ("start", "end", "hours"), [("11:00:00 AM", "01:00:00 PM", 2), ("12:00:00 AM", "12:00:00 PM", 12)]
)
def test_gpu_hours_follow_a_twelve_hour_clock_and_torchtitans_mesh(scan, logs, start, end, hours):
    for name, mesh in (
        ("new", "device mesh with parallelism: pp=4, dp_replicate=1, dp_shard=2, cp=1, tp=1, ep=2, etp=1"),
        ("old", "2-D device mesh with ['pp', 'dp_shard'], [4, 2]"),
    ):
        began, ended = (f"[Sat Mar  1 {clock} UTC 2025]\n" for clock in (start, end))
        write(logs, {f"{name}.log": f"{began}Building {mesh}\n{HEALTHY}{USER_BUG}{ended}"})
    assert as_json(scan())["gpu_hours"] == 2 * 8 * hours


def test_a_failure_that_is_long_gone_has_stopped_though_few_jobs_ran_since(scan, logs):
    write(logs, {f"{day}.log": run(day) + ECC * (day in (1, 15)) for day in (*range(1, 16), *range(200, 212))})
    assert as_json(scan())["work_list"][0]["still_happens"] is False


def test_an_unchanged_log_that_a_release_fingerprints_anew_is_not_new(scan, logs, db):
    write(logs, {"same.log": ECC, "rerun.log": missing("zorp")})
    scan()
    with db.conn:
        db.execute("update scanned_failures set fingerprint = fingerprint || '0'")
        db.execute("update scanned_jobs set fingerprint = fingerprint || '0', stamp = stamp || '0'")
    write(logs, {"rerun.log": USER_BUG})
    assert {group.example: group.new for group in scan().groups} == {"same.log": False, "rerun.log": True}


def test_a_compressed_table_is_a_job_only_if_it_is_an_export(scan, logs):
    for name, text in (("export", EXPORT), ("flows", "source,bytes\n1,5\n")):
        (logs / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    summary = scan(recursive=True)
    assert (summary.jobs, summary.failed, summary.unreadable, summary.passed_over) == (1, 1, 0, 1)


def test_a_folder_without_logs_is_not_cleared(scan, logs):
    write(logs, {"train.py": USER_BUG})
    assert as_text(scan(recursive=True)).startswith("? 0 jobs")


def test_what_still_happens_comes_first(scan, logs):
    write(logs, {f"fixed-{day}.log": run(day) + missing("zorp") for day in (1, 2, 3)})
    write(logs, {f"good-{day}.log": run(day) for day in range(4, 20)} | {"late.log": run(18) + ECC})
    late, fixed = as_json(scan())["work_list"]
    assert (late["still_happens"], late["jobs"]) == (True, ["late.log"])
    assert (fixed["still_happens"], fixed["jobs_since"]) == (False, 17)


def test_a_rare_failure_has_not_stopped_within_its_usual_gap(scan, logs):
    write(logs, {f"{day}.log": run(day) + ECC * (day in (1, 15)) for day in range(1, 28)})
    [item] = as_json(scan())["work_list"]
    assert (item["still_happens"], item["jobs_since"]) == (True, 12)


def test_a_cause_has_stopped_once_each_of_its_errors_has(scan, logs):
    write(logs, {f"{day}.log": run(day) for day in range(1, 28)})
    write(logs, {"1.log": run(1) + missing("zorp"), "15.log": run(15) + missing("blip")})
    [item] = as_json(scan())["work_list"]
    assert (item["still_happens"], len(item["fingerprints"])) == (False, 2)


def test_unfinished_jobs_are_listed(scan, logs):
    write(logs, {"silent.log": run(2), "done.log": run(1) + "Training finished\n", "failed.log": run(1) + ECC})
    summary = scan()
    [job] = as_json(summary)["unfinished"]
    assert (job["job"], job["step"], job["total"]) == ("silent.log", 3, 99)
    assert "2025-03-02 12:00 · silent.log · step 3 of 99" in as_text(summary)


def test_an_unfinished_job_that_counts_no_steps_comes_last_and_in_doubt(scan, logs):
    timings = "".join(f"Elapsed time for all_to_all: 0.000{n}\n" for n in range(10, 99))
    write(logs, {"silent.log": run(2), "2025-03-05-10-00.log": timings})
    assert re.search(r"silent.log · step 3 of 99 .* no steps: may have finished", as_text(scan()))


def test_a_rerun_that_overwrites_its_log_does_not_expire_with_the_run_before(scan, logs, db):
    write(logs, {"job.log": USER_BUG}, days_ago=40)
    scan()
    write(logs, {"job.log": ECC})
    [group] = scan().groups
    assert expire_reports(db, 30) == 0
    assert history.group(db, group.fingerprint).last_seen == int((logs / "job.log").stat().st_mtime)


def test_advice_is_for_a_job_that_is_still_there(scan, logs):
    write(logs, {name: LIMIT.replace("JOB 7", f"JOB {name}").replace(" DUE TO TIME LIMIT", "") for name in "12"})
    assert "-j 1 " in scan().groups[0].command
    (logs / "1").unlink()
    summary = scan()
    for answer in (summary.groups[0], summary.work.items[0].answer):
        assert answer.example == "2" and "-j 2 " in answer.command


@pytest.mark.parametrize("order", [(False, True, False, True), (True, False, True, False)])
def test_a_failure_is_stored_once_with_and_without_recursive(scan, logs, db, order):
    write(logs, {"one/job.log": ECC, "many/slurm-1.out": USER_BUG, "many/slurm-2.out": missing("zorp")})
    write(logs, {"x_stdout.txt": HEALTHY, "x_stderr.txt": LIMIT})
    for recursive in order:
        scan(recursive=recursive)
        assert {count for (count,) in db.execute("select count from groups")} == {1}
    scan(recursive=True)
    names = {name for (name,) in db.execute("select name from reports")}
    assert names == {"one/job.log", "many/slurm-1.out", "many/slurm-2.out", "x_stdout.txt"}


def test_a_failure_is_stored_once_when_the_folder_above_is_scanned_too(scan, logs, db):
    write(logs, {"team/job.log": ECC})
    assert (scan(logs / "team").failed, scan(recursive=True).failed, db.table("reports").count) == (1, 1, 1)


@pytest.mark.parametrize("recursive", [False, True])
def test_a_table_is_a_job_if_it_is_an_export(scan, logs, recursive):
    write(logs, {"export.csv": EXPORT, "metrics.csv": "step,loss\n1,0.5\n"})
    summary = scan(recursive=recursive)
    assert [group.example for group in summary.groups] == ["export.csv"]
    assert summary.passed_over + summary.unreadable == 1


def test_repeated_hardware_failures_are_suspect_when_healthy_logs_name_no_host(scan, logs):
    for job in range(10):
        write(logs, {f"bad-{job}.log": on_host("node07" + ".cluster.local" * (job % 2), ECC), f"{job}.log": HEALTHY})
    summary = scan()
    assert [(host.host, host.failures, host.stands_out) for host in summary.suspect_hosts] == [("node07", 10, False)]
    assert "too few logs name their hosts" in as_text(summary)


def test_a_released_database_gives_a_work_list_before_any_scan(tmp_path):
    path = shutil.copy(RELEASE / "triage.db", tmp_path / "released.db")
    before = {name: count(path, name) for name in ("reports", "scanned_jobs", "scanned_failures", "scanned_hosts")}
    with closing(open_database(path)) as db:
        assert {name: db.table(name).count for name in before} == before
        items = work_list(db, None).items
        assert sum(len(item.jobs) for item in items) == fleet.totals(db).failed > 0
        assert {item.cause for item in items} == {
            cause for (cause,) in db.execute("select cause from scanned_failures")
        }
        assert all(group.fix for group in fleet.top_failures(db))
        for report, key in db.execute("select report, error_file from scanned_jobs where report is not null"):
            assert key == fleet.file_key(load_report(db, report).report.failures[0].primary.file)


def test_hosts_of_one_name_in_two_domains_are_two(scan, logs):
    for job in range(6):
        write(logs, {f"bad-{job}.log": on_host("node07.east.local", ECC)})
        write(logs, {f"good-{job}-{copy}.log": on_host("node07.west.local", HEALTHY) for copy in range(3)})
    assert [(host.host, host.jobs, host.stands_out) for host in scan().suspect_hosts] == [("node07.east", 6, True)]


def test_fingerprints_with_one_error_say_how_they_differ(scan, logs):
    full = traceback("OSError: [Errno 28] No space left on device")
    write(logs, {f"{place}.log": re.sub(r", in \S+", f", in {place}", full) for place in ("save", "plot")})
    assert len(set(re.findall(r"No space left on device, raised in \S*(save|plot)", as_text(scan())))) == 2


@pytest.mark.parametrize("recursive", [False, True])
def test_an_output_whose_error_stream_failed_is_not_unfinished(scan, logs, recursive):
    write(logs, {"7.output": run(1), "7.err": ECC})
    summary = scan(recursive=recursive)
    assert (summary.jobs, summary.groups[0].example, summary.work.unfinished) == (1, "7.output", [])


def test_a_rows_title_does_not_pass_one_jobs_module_off_as_that_of_all(scan, logs):
    write(logs, {"a.log": missing("zorp"), "b.log": missing("zorp")})
    assert scan().work.items[0].title.endswith("zorp is not installed here")
    write(logs, {"c.log": missing("blip")})
    assert scan().work.items[0].title.endswith("zorp is not installed here, and the like")
