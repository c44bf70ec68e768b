"""What Slurm knows of a job: from the controller while it remembers, and from accounting."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass, field
from datetime import datetime

from triage.engine import SHELL_OFFSET
from triage.errors import InputError
from triage.jobs.programs import output_of
from triage.jobs.slurm_logs import Logs, find_logs
from triage.reading.clock import moment_of

_JOB_ID = re.compile(r"[0-9]{1,10}(?:[_+][0-9]{1,10})?")
_SECONDS = 30
_ACCOUNTED = (
    "JobID", "JobIDRaw", "State", "ExitCode", "DerivedExitCode", "NodeList",
    "Start", "End", "User", "JobName", "WorkDir",
)  # fmt: skip
# Each came with another release, and sacct refuses a field that it does not know.
_ACCOUNTED_IF_KNOWN = ("SubmitLine", "FailedNode", "StdOut", "StdErr", "Restarts", "SLUID", "OriginalSLUID")
_DELIMITER = "|~|"
# The states in which accounting leaves an attempt after which the job went back into the queue.
_REQUEUED = {"REQUEUED", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"}
_WAITING = {"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
# Linux's last signal. Above it Slurm puts reasons of its own, such as 125 for lack of memory.
_LAST_SIGNAL = 64
# Before this release sacct takes 128 off an exit status, which is what a shell adds to a signal.
_WHOLE_STATUS_SINCE = (25, 11)
# Programs seldom choose these numbers as a status, and often die of SIGABRT, SIGKILL, SIGSEGV and SIGTERM.
_LIKELIER_AS_SIGNALS = {6, 9, 11, 15}
_Fields = dict[str, str]


@dataclass
class Attempt:
    state: str
    # As a process reports it: minus the signal that ended it, or its exit status.
    status: int
    ended: datetime | None
    nodes: list[str]
    failed_node: str | None
    # The state and the status of each step.
    steps: list[tuple[str, int]] = field(default_factory=list)
    # sacct printed 128 less than `status`, and nothing shows which of the two it was.
    status_guessed: bool = False


@dataclass
class SlurmJob:
    id: str
    # The latest attempt that started.
    last: Attempt
    logs: Logs
    # Whether the job is back in the queue.
    waiting: bool
    # The state and the nodes of each attempt before the last.
    earlier: list[tuple[str, str]]


@dataclass
class _Record:
    fields: _Fields
    steps: list[_Fields] = field(default_factory=list)


def look_up(job_id: str) -> SlurmJob:
    if not _JOB_ID.fullmatch(job_id):
        raise InputError(f"--job takes a Slurm job's number, such as 4211 or 4211_7, not '{job_id[:40]}'")
    if not (shutil.which("scontrol") or shutil.which("sacct")):
        raise InputError("--job needs Slurm's scontrol or sacct on PATH")
    live, records = _pick(job_id, _from_controller(job_id)), _attempts(job_id, _from_accounting(job_id))
    if not (live or records):
        raise InputError(f"Slurm does not know job {job_id}, or did not answer; name the job's log files instead")
    waiting = _state(live or records[-1].fields) in _WAITING
    *earlier, last = _with_controller(records, live) if live else _started(records)
    if _state(last.fields) == "PENDING":
        raise InputError(f"job {job_id} has not started yet")
    attempt = _attempt(last, from_sacct=not live)
    leader, _, component = last.fields["JobID"].partition("+")
    # A heterogeneous job has one script, whose output goes where its first component says.
    logs = look_up(f"{leader}+0").logs if int(component or 0) else find_logs(last.fields, "".join(attempt.nodes[:1]))
    return SlurmJob(job_id, attempt, logs, waiting, [(_state(r.fields), r.fields["NodeList"]) for r in earlier])


def _attempts(job_id: str, rows: list[_Fields]) -> list[_Record]:
    """The oldest first. Numbers are used again, so an older record is an attempt only if it was requeued."""
    records: dict[str, list[_Record]] = {}
    for row in rows:
        job, _, step = row["JobID"].partition(".")
        if not step:
            records.setdefault(job, []).append(_Record(row))
        elif job in records:
            records[job][-1].steps.append(row)
    if not (latest := _pick(job_id, [alike[-1].fields for alike in records.values()])):
        return []
    *older, last = records[latest["JobID"]]
    attempts = [last]
    while older and _state(older[-1].fields) in _REQUEUED and _same_job(older[-1].fields, latest):
        attempts.insert(0, older.pop())
    return attempts


def _same_job(one: _Fields, other: _Fields) -> bool:
    return all(one.get(name) == other.get(name) for name in ("User", "WorkDir"))


def _started(records: list[_Record]) -> list[_Record]:
    return [record for record in records if _has_nodes(record.fields)] or records[-1:]


def _with_controller(records: list[_Record], live: _Fields) -> list[_Record]:
    """Joins the controller, which knows only the present attempt, with accounting, which may lag behind it."""
    ran = [record for record in records if _has_nodes(record.fields) and _same_job(record.fields, live)]
    state, restarts = _state(live), int(live.get("Restarts") or 0)
    accounted = _state(ran[-1].fields) if ran else None
    between_attempts = restarts and (state in _WAITING or not _has_nodes(live))
    if between_attempts and accounted not in _REQUEUED:
        # Why it was requeued is not on record, or not yet.
        known = ran.pop() if ran else _Record({})
        fields = live | known.fields | {"State": "REQUEUED", "Restarts": str(restarts - 1)}
        return [*ran, _Record(fields, known.steps)]
    if between_attempts:
        return [*ran[:-1], _Record(live | {name: text for name, text in ran[-1].fields.items() if text}, ran[-1].steps)]
    if state == "COMPLETING" and accounted not in (None, "RUNNING"):
        # Until its processes are gone, only accounting says how the job ended.
        state, live = _state(ran[-1].fields), live | {"State": ran[-1].fields["State"]}
    if not ran or accounted in _REQUEUED and accounted != state:
        return [*ran, _Record(live)]
    return [*ran[:-1], _Record(ran[-1].fields | live, ran[-1].steps)]


def _attempt(record: _Record, from_sacct: bool) -> Attempt:
    job = record.fields
    status, guessed = _status(job.get("ExitCode", "")), False
    if from_sacct and 0 < status < SHELL_OFFSET and _sacct_subtracts():
        # The highest status of the job's steps is printed whole.
        of_steps = _status(job.get("DerivedExitCode", ""))
        guessed = status in _LIKELIER_AS_SIGNALS and of_steps not in (status, -status, status + SHELL_OFFSET)
        status += SHELL_OFFSET if guessed or of_steps in (-status, status + SHELL_OFFSET) else 0
    return Attempt(
        state=_state(job),
        status=status,
        ended=ended.at if (ended := moment_of(job.get("End"))) else None,
        nodes=_host_names(job["NodeList"]) if _has_nodes(job) else [],
        failed_node=job.get("FailedNode") or None,
        steps=[(_state(step), _status(step["ExitCode"])) for step in record.steps],
        status_guessed=guessed,
    )


def _sacct_subtracts() -> bool:
    release = re.search(r"(\d+)\.(\d+)", _ask("sacct", "--version"))
    return not release or (int(release[1]), int(release[2])) < _WHOLE_STATUS_SINCE


def _ask(*command: str) -> str:
    # The user's own format for times would hide them from the engine.
    return output_of("env", "SLURM_TIME_FORMAT=standard", *command, seconds=_SECONDS) or ""


def _from_controller(job_id: str) -> list[_Fields]:
    """In accounting's words."""
    jobs = []
    for text in re.split(r"(?m)^(?=JobId=)", _ask("scontrol", "show", "job", job_id))[1:]:
        # A name or a path may hold spaces and equals signs, and runs to the end of its line.
        to_line_end = r"(?m)(?:^ +|(?<=\d) (?=JobName))(JobName|WorkDir|StdOut|StdErr|Comment|Command)=(.*)"
        fields = dict(re.findall(r"(?<!\S)(\w+)=(\S*)", re.sub(to_line_end, "", text)) + re.findall(to_line_end, text))
        task = fields.get("ArrayTaskId")
        fields |= {"JobID": f"{fields.get('ArrayJobId')}_{task}" if task else fields["JobId"]}
        if "HetJobOffset" in fields:
            fields["JobID"] = f"{fields['HetJobId']}+{fields['HetJobOffset']}"
        fields |= {"JobIDRaw": fields["JobId"], "State": fields.get("JobState", ""), "End": fields.get("EndTime", "")}
        fields["User"] = fields.get("UserId", "").partition("(")[0]
        jobs.append({name: value for name, value in fields.items() if value != "(null)"})
    return jobs


def _from_accounting(job_id: str) -> list[_Fields]:
    known = _ask("sacct", "--helpformat").split()
    names = [*_ACCOUNTED, *(name for name in _ACCOUNTED_IF_KNOWN if name in known)]
    options = ("--duplicates", "--noheader", "--parsable", f"--delimiter={_DELIMITER}", f"--format={','.join(names)}")
    # A command line may hold line breaks, so a row ends only at its last delimiter.
    rows = (line.split(_DELIMITER) for line in _ask("sacct", f"--jobs={job_id}", *options).split(f"{_DELIMITER}\n"))
    return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]


def _pick(job_id: str, jobs: list[_Fields]) -> _Fields:
    """An array's number is also that of one of its tasks, but only that task itself means it so."""
    if len(jobs) > 1 and "_" in jobs[0]["JobID"] and os.environ.get("SLURM_JOB_ID") != job_id:
        raise InputError(f"job {job_id} is an array: name one task, as in {job_id}_1, or use `triage scan`")
    return next((job for job in jobs if job_id in (job["JobID"], job["JobIDRaw"])), jobs[0] if jobs else {})


def _state(fields: _Fields) -> str:
    """Without the "by" and the user that may follow it."""
    return fields["State"].partition(" ")[0]


def _status(exit_code: str) -> int:
    found = re.fullmatch(r"(\d+):(\d+)", exit_code)
    return 0 if not found else -int(found[2]) if 0 < int(found[2]) <= _LAST_SIGNAL else int(found[1])


def _has_nodes(fields: _Fields) -> bool:
    """A job without any has "None assigned", or nothing."""
    return bool(re.fullmatch(r"\w[\w.,\[\]-]*", fields.get("NodeList", "")))


def _host_names(node_list: str) -> list[str]:
    return _ask("scontrol", "show", "hostnames", node_list).split() if "[" in node_list else node_list.split(",")
