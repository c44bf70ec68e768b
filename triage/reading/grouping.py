"""Tells from their names which files of a tree are one job.

In doubt it keeps files apart: a job that is split is counted twice, but a job that is merged can go unseen.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from triage.reading.attempts import place_of
from triage.reading.sources import natural_order

_COMPRESSED = re.compile(r"(?<=.)\.(?:gz|zst|xz|bz2)$")
# Slurm's and LSF's `.out` and `.err`, and PBS's `.o123` and `.e123`.
_STREAM = re.compile(r"(?<=.)\.(?:(?:std)?(?:out|err)|[oe](?P<number>\d+))$")
_ERROR_STREAM = re.compile(r"(?P<stem>.+)\.(?:(?:std)?err|error)(?P<packing>\.(?:gz|zst|xz|bz2))?")
# What else the output beside an error stream may be called, if not `.out`.
_OTHER_OUTPUTS = (".output", ".log")
_SCHEDULERS_OUTPUT = re.compile(r"\.(?:out|output|o\d+)$")
_STREAM_IN_STEM = re.compile(r"(?<![^-_.])(std)?err(?=\.(?:log|txt)$)|(?<![^-_])(std)err$")
_FOLDERS_OWN_STREAM = re.compile(r"(?:std)?out(?:\.log|\.txt)?")
# `rank3.log`, `node02/`, Paddle's `workerlog.3`, or a flight recorder's `trace_3`.
_RANK = re.compile(
    r"(?P<before>.*?)(?<![a-z])(?<!lora[-_])(?:rank|worker(?:log)?|(?<!\d)node|proc|trace)[-_.]?(?P<number>\d{1,6})"
    r"(?![\dx])(?P<after>(?![a-z])[^/]*)/?",
    re.IGNORECASE,
)
_SAYS_NO_JOB = re.compile(r"nccl|trace|dump|logs?|std(?:out|err)|local|global|[-_.]", re.IGNORECASE)
_LOG_FOLDER = re.compile(r"(?:(?:per[-_])?ranks?|torchrun|torchelastic)(?:[-_]logs)?/|logs?/")
_ABOUT_THE_MACHINE = re.compile(r"dmesg|nvidia[-_]smi")
# torchrun names a launch's folder after the run's id, and adds eight random characters.
_RANDOM_END = re.compile(r"_\w{8}/$")
# A scheduler's number that is no date, or a UUID.
_JOB_ID = re.compile(r"(?<!\d)(?!20\d{6}/?$)\d{5,}/?$|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/?$")
_NUMBER = re.compile(r"\d+")
# A launcher's log and one more may lie beside a job's ranks.
_MOST_COMPANIONS = 2
_MOST_LOGS_OF_ONE_JOB = 3
# Keeps the recursion well inside Python's limit.
_DEEPEST_GROUPED = 100


@dataclass(frozen=True)
class Job:
    # A file's path, a folder's with a final `/`, or a path with `*` for what differs between ranks.
    name: str
    files: list[str]
    has_ranks: bool = False


@dataclass(frozen=True)
class _RankSet:
    name: str
    members: list[str]
    # `llama_rank*` is one of perhaps several jobs in its folder. A bare `rank*` is the folder's own.
    names_a_job: bool


def job_of(file_name: str, lies_beside: Callable[[str], bool]) -> str:
    """Both streams give the name of the output. Compressing a log does not make it another job."""
    if errors := _ERROR_STREAM.fullmatch(file_name):
        for output in (errors["stem"] + ending for ending in (".out", *_OTHER_OUTPUTS)):
            if lies_beside(output) or errors["packing"] and lies_beside(output + errors["packing"]):
                return output
    return _STREAM.sub(
        lambda found: f".o{found['number']}" if found["number"] else ".out", _COMPRESSED.sub("", file_name)
    )


def jobs_in(paths: Iterable[str]) -> list[Job]:
    """The paths are relative to one folder, and have `/` between their parts."""
    return _with_distant_launches(_jobs_in("", list(paths)))


def look_like_many(jobs: list[Job]) -> bool:
    """More than one job's folder holds, or a series such as `slurm-1.out` and `slurm-2.out`."""
    is_series = len({_NUMBER.sub("", job.name) for job in jobs}) < len(jobs)
    return is_series or len(jobs) > _MOST_LOGS_OF_ONE_JOB or sum(job.has_ranks for job in jobs) > 1


def _with_distant_launches(jobs: list[Job]) -> list[Job]:
    """Joins torchrun's logs in `debug/471100/` to the scheduler's `logs/471100.out`, if nothing else has that id."""
    launches: dict[str, list[Job]] = defaultdict(list)
    outputs: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        name = job.name.rstrip("/").rpartition("/")[2]
        if _SCHEDULERS_OUTPUT.search(job.name):
            for job_id in set(filter(_JOB_ID.fullmatch, _NUMBER.findall(name))):
                outputs[job_id].append(job)
        elif _JOB_ID.fullmatch(job_id := name.removesuffix("_*")) and any(map(place_of, job.files)):
            launches[job_id].append(job)
    by_name = {job.name: job for job in jobs}
    for job_id, (launch, *others) in launches.items():
        if len(outputs[job_id]) == 1 and not others:
            output = by_name[outputs[job_id][0].name]
            by_name[output.name] = Job(output.name, output.files + by_name.pop(launch.name).files, has_ranks=True)
    return list(by_name.values())


def _jobs_in(folder: str, paths: list[str]) -> list[Job]:
    if folder.count("/") > _DEEPEST_GROUPED:
        return [Job(path, [path]) for path in paths]
    children = _children(folder, paths)
    launches = {name for name, files in children.items() if any(_is_launch(folder + name, path) for path in files)}
    found = {
        name: _jobs_in(folder + name, files)
        if name.endswith("/") and name not in launches
        else [Job(folder + name, sorted(files, reverse=True))]  # Reversed, so that `.out` comes before `.err`.
        for name, files in children.items()
    }

    def joined(name: str, members: list[str]) -> Job:
        files = [path for child in sorted(members, key=natural_order) for job in found.pop(child) for path in job.files]
        return Job(folder + name, files, has_ranks=True)

    named = [joined(*run) for run in _runs(folder, launches).items()]
    rank_sets = [ranks for ranks in _rank_sets(list(found)) if _hold_one_job(folder, ranks.members, found)]
    own = [joined(ranks.name, ranks.members) for ranks in rank_sets if not ranks.names_a_job]
    named += [joined(ranks.name, ranks.members) for ranks in rank_sets if ranks.names_a_job]
    loose = [jobs[0] for name, jobs in found.items() if not name.endswith("/")]
    below = [job for name, jobs in found.items() if name.endswith("/") for job in jobs]
    if folder and len(loose) == len(below) == 1 and _is_log_folder(folder, below[0]):
        named.append(below.pop())
    if folder and len(named) <= 1 and _are_one_job(folder, loose, has_ranks=bool(own or named)):
        return [Job(folder, [path for job in loose + named + own for path in job.files], bool(own or named)), *below]
    return loose + named + own + below


def _children(folder: str, paths: list[str]) -> dict[str, list[str]]:
    """The files of each subfolder, and of each log that lies directly in the folder."""
    children: dict[str, list[str]] = defaultdict(list)
    here = {path.removeprefix(folder) for path in paths}
    for path in paths:
        name, slash, _ = path.removeprefix(folder).partition("/")
        children[name + slash if slash else _stream_pair(job_of(name, here.__contains__))].append(path)
    return children


def _stream_pair(job: str) -> str:
    """Also pairs `stderr.log` with `stdout.log`, and `x_err.txt` with `x_out.txt`."""
    return _STREAM_IN_STEM.sub(lambda found: f"{found[1] or found[2] or ''}out", job)


def _is_launch(folder: str, path: str) -> bool:
    place = place_of(path)
    return place is not None and place.launch == folder


def _is_log_folder(parent: str, job: Job) -> bool:
    return job.has_ranks and bool(_LOG_FOLDER.fullmatch(job.name.removeprefix(parent)))


def _runs(folder: str, launches: set[str]) -> dict[str, list[str]]:
    """Each node has a launch folder, but so has each job that shares a `--log-dir`. Only a job's id joins them."""
    runs: dict[str, list[str]] = defaultdict(list)
    for launch in launches:
        run_id = _RANDOM_END.sub("", launch)
        has_id = run_id != launch and (_JOB_ID.search(run_id) or _JOB_ID.search(folder))
        runs[f"{run_id}_*/" if has_id else launch].append(launch)
    return runs


def _rank_sets(names: list[str]) -> Iterator[_RankSet]:
    by_start: dict[str, list[re.Match[str]]] = defaultdict(list)
    for member in filter(None, map(_RANK.fullmatch, names)):
        by_start[member.string[: member.start("number")]].append(member)
    for start, members in by_start.items():
        # What follows the rank is a process's id or host, unless one rank comes twice: then it is the job's.
        is_repeated = len({(int(member["number"]), _stem(member)) for member in members}) > len(_numbers(members))
        by_end: dict[str, list[re.Match[str]]] = defaultdict(list)
        for member in members:
            by_end[_stem(member) if is_repeated else ""].append(member)
        for end, ranks in by_end.items():
            numbers = _numbers(ranks)
            # `node1`, `node2` and `node4` are a sweep.
            if 0 in numbers or 1 < len(numbers) == max(numbers) - min(numbers) + 1:
                names_a_job = bool(_SAYS_NO_JOB.sub("", ranks[0]["before"] + end))
                yield _RankSet(f"{start}*{end}", [rank.string for rank in ranks], names_a_job)


def _hold_one_job(folder: str, members: list[str], found: dict[str, list[Job]]) -> bool:
    """A job's ranks hold logs of the same few names. Machines' folders hold those of many jobs."""
    inside = {_RANK.sub("rank", job.name.removeprefix(folder + member)) for member in members for job in found[member]}
    return not look_like_many([Job(name, []) for name in inside])


def _numbers(members: list[re.Match[str]]) -> set[int]:
    return {int(member["number"]) for member in members}


def _stem(member: re.Match[str]) -> str:
    return re.sub(r"\.[a-z]+$", "", member["after"])


def _are_one_job(folder: str, loose: list[Job], has_ranks: bool) -> bool:
    logs = [job for job in loose if not _ABOUT_THE_MACHINE.match(job.name.removeprefix(folder))]
    if has_ranks or any(_FOLDERS_OWN_STREAM.fullmatch(job.name.removeprefix(folder)) for job in logs):
        return len(logs) <= _MOST_COMPANIONS and not look_like_many(logs)
    return len(logs) == 1 < len(loose)
