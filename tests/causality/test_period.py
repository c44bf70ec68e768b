import pytest

import triage
from tests.jobs.samples import HEALTHY, USER_BUG

START = "START TIME: Sun Apr 12 10:00:00 CEST 2026\n"
GLOG = "I04{day:02} {hour:02}:00:00.1 7 train.py:9] "
LIMIT = "slurmstepd: error: *** JOB 7 ON node01 CANCELLED AT 2026-04-12T12:00:00 DUE TO TIME LIMIT ***\n"


def run(day, hours, stamp="2026-04-{day:02} {hour:02}:00:00 "):
    opening = f"{stamp.format(day=day, hour=8)}reading the settings\nbuilding the model\nloading data\nready\n"
    return opening + "".join(f"{stamp.format(day=day, hour=8 + n)}step {n} loss 0.{90 - n}\n" for n in range(hours + 1))


@pytest.mark.parametrize(
    ("logs", "last", "reaches_end", "hours"),
    [
        pytest.param([run(3, 5) + USER_BUG], "2026-04-03T13:00:00", True, 5, id="stamped steps"),
        pytest.param([START + HEALTHY, LIMIT], "2026-04-12T12:00:00", True, 2, id="two streams"),
        pytest.param([START + HEALTHY + USER_BUG], "2026-04-12T10:00:00", False, None, id="only the start"),
        pytest.param([HEALTHY + LIMIT], "2026-04-12T12:00:00", True, None, id="only the end"),
        pytest.param([run(1, 9) + USER_BUG + run(3, 4) + USER_BUG], "2026-04-03T12:00:00", True, 4, id="after a crash"),
        pytest.param([run(1, 9) + run(3, 4) + USER_BUG], "2026-04-03T12:00:00", True, 4, id="after a good run"),
        pytest.param([run(3, 5, GLOG) + USER_BUG], "0403 13:00:00", True, 5, id="no year"),
        pytest.param(
            ["W0412 09:00:00.1 7 run.py:9] Setting threads\n" + HEALTHY + LIMIT], "2026-04-12T12:00:00", True, 3,
            id="the year of another line",
        ),
    ],
)  # fmt: skip
def test_the_period_is_that_of_the_last_run(logs, last, reaches_end, hours):
    period = triage.analyze([log.encode() for log in logs]).period
    assert (period.last, period.reaches_end, period.seconds) == (last, reaches_end, hours and hours * 3600)


@pytest.mark.parametrize(
    "line",
    [
        "Linux node01 5.14.0 #1 SMP Tue Jan 14 10:00:00 UTC 2025 x86_64",
        "Built on Tue_Aug_15_22:02:13_PDT_2023",
        "Date:   Tue Apr 14 23:32:30 2026 +0200",
    ],
)
def test_the_date_of_something_else_is_no_time_of_the_run(line):
    assert triage.analyze(text=f"{line}\n{HEALTHY}{USER_BUG}").period is None
