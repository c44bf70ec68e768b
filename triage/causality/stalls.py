"""A job that hangs with no error: what its silence and the dumps of its stacks say, beside the errors of its log."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from triage.causality import odd_one
from triage.causality.activity import within
from triage.causality.history import History
from triage.causality.model import Explanation, Finding
from triage.causality.odd_one import Comparison
from triage.causality.peers import ranks_among
from triage.causality.scene import Scene
from triage.matching.rules import Rule, Tells
from triage.parsing.events import Event, ranks_of
from triage.parsing.stacks import Stack
from triage.reading.lines import Job, Line
from triage.report import Evidence, Origin

STALLED = Rule("stalled", "timeout", generic=True)
# A fingerprint is made from these words, so changing them splits groups.
_HEADLINES = {
    None: "The job stopped making progress",
    "rank-elsewhere": "The job hangs, with a rank held up in its own work",
    "rank-unseen": "The job hangs, waiting for a rank that has no stack",
    "waits-differ": "The job hangs, with ranks waiting in different calls",
    "waits-agree": "The job hangs, with every rank waiting",
    "stacks-differ": "The job hangs, with its ranks in different places",
    "stacks-agree": "The job hangs in one place",
}
_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local_)rank[-_]?(\d{1,7})[^/\\]*$", re.IGNORECASE)
# A process that went on after so many dumps prints them by the clock.
_HABIT = 2
_WENT_ON = "a dump of stacks: the job went on after it"


class Stall:
    def __init__(
        self, job: Job, scene: Scene, saved: Sequence[Stack], size: int | None, silence: float | None, finished: bool
    ) -> None:
        """`saved` are the dumps that are in no log. `silence` is how long the job was seen to print nothing."""
        self._scene, self._silence = scene, silence
        dumped = [stack for log in scene.logs.values() for stack in _last_words(log, silence is not None)]
        self._stacks = [] if finished and silence is None else list(saved) if saved and silence else [*dumped, *saved]
        _name_ranks(self._stacks, job)
        _rank_one_node(self._stacks, size)
        self._peers = ranks_among(_latest(self._stacks), scene.signatures)
        self._size = max((stack.world_size or 0 for stack in self._stacks), default=0) or size
        dumps = [event for log in scene.logs.values() for event in log.markers if event.stack]
        self.asides = {dumps[-1]: _WENT_ON} if dumps and not self._stacks else {}

    def weigh(self, found: list[Explanation]) -> list[Explanation]:
        if not self._stacks and self._silence is None:
            return found
        if found and found[0].root.role == "timeout":
            return [self._with_stacks(found[0]), *found[1:]]
        compared = odd_one.compare(self._peers, self._size, ())
        own = self._explanation(compared)
        if not found:
            return [own]
        first, root = found[0], found[0].root
        if root.role == "interrupt" and self._silence is None:
            # The stacks of a healthy job that is being stopped show nothing but where it happened to be.
            if own.finding and own.finding.name in ("rank-elsewhere", "waits-differ") and own.finding.sure:
                return [replace(own, unsure_fate="the job may only have been slow when it was stopped"), *found]
        elif root.tells <= Tells.SUSPECT:
            fallout = [event for event in (*first.alike, *first.fallout) if event.line.number]
            doubt = "the dump may be one that is printed by the clock" if self._silence is None else None
            return [replace(own, fallout=fallout, unsure_fate=doubt), *found[1:]]
        elif self._silence is not None and not (root.deadly and first.doubt is None):
            return [own, *found]
        self.asides[replace(own.root, message=own.root.message[1:])] = "where the job stood, beside its failure"
        return found

    def _with_stacks(self, failure: Explanation) -> Explanation:
        """A rank that timed out may be unwinding or gone, so its word counts, and not its stack."""
        standing = self._scene.standing
        lost_peer = ranks_of(event for event in standing if event.role == "symptom")
        leaving = {p.rank for p in self._peers if p.rank in lost_peer and not p.site.user and p.rank is not None}
        timed_out = ranks_of(event for event in standing if event.role == "timeout") | leaving
        if (compared := odd_one.compare(self._peers, self._size, timed_out)) is None:
            return failure
        finding, said = compared.finding, failure.finding
        # Sequence numbers show what frames cannot: which collective a rank is in.
        overruled = said and said.sure and said.origin.rank not in (None, finding.origin.rank)
        if finding.name == "rank-elsewhere" and not overruled or said is None or said.name is None:
            finding = replace(finding, origin=Origin(rank=finding.origin.rank, why=compared.summary))
            return replace(failure, finding=finding, origin=finding.origin, frames=finding.frames)
        line = compared.shown.stack.line
        evidence = [*said.evidence, Evidence(text=compared.summary, file=line.file, line=line.number or None)]
        blamed = (peer.frames for peer in self._peers if peer.rank is not None and peer.rank == said.origin.rank)
        return replace(failure, finding=replace(said, evidence=evidence), frames=next(blamed, failure.frames))

    def _explanation(self, compared: Comparison | None) -> Explanation:
        silent = [] if self._silence is None else [f"It printed nothing for {self._silence:g} seconds."]
        stack: Stack | None
        if compared:
            finding, details, stack = compared.finding, [compared.summary, *silent], compared.shown.stack
        else:
            unread = ["The dumps hold no rank's stack: only launchers and workers, or garbled lines."]
            finding = Finding(None, Origin(why="no rank's stack is known"))
            details, stack = unread * bool(self._stacks) + silent, next(iter(self._stacks), None)
        headline = _HEADLINES[finding.name]
        line, span = (stack.line, stack.span or [0]) if stack else self._last_line()
        # The line only gives the place: its rank is not where the hang began.
        place = Line(line.file, line.number, headline, headline, time=line.time)
        root = Event(STALLED, place, span[0], span[-1], [headline, *details], finding="stalled")
        return Explanation(root, alike=[root], frames=finding.frames, origin=finding.origin, finding=finding)

    def _last_line(self) -> tuple[Line, list[int]]:
        log = next(iter(self._scene.logs.values()), None)
        return (log.lines[-1], [log.end - 1]) if log else (Line("", 0, "", ""), [0])


def _last_words(log: History, silent: bool) -> list[Stack]:
    """The dumps after the file's last work, unless they show that the job still moves."""
    dumps = [event.stack for event in log.markers if event.stack]
    last = [stack for stack in dumps if not _work_follows(stack, log)]
    if silent or not last:
        return last
    by_process: dict[object, list[Stack]] = defaultdict(list)
    for stack in last:
        by_process[_identity(stack)].append(stack)
    if repeated := [own[-2:] for own in by_process.values() if len(own) > 1]:
        mains = ([stack.main_thread(log.signatures) for stack in pair] for pair in repeated)
        # A garbled dump has no main thread, and shows no move.
        return last if any(before == after or None in (before, after) for before, after in mains) else []
    survived = Counter(_identity(stack) for stack in dumps[: len(dumps) - len(last)])
    return [] if all(survived[process] >= _HABIT for process in by_process) else last


def _work_follows(stack: Stack, log: History) -> bool:
    work = within(log.work, stack.span[-1], log.end)
    return any(index in log.named_work for index in work[:_HABIT]) or log.amounts_to_work(work)


def _identity(stack: Stack) -> object:
    named = stack.pid or stack.ident or stack.line.process
    return (stack.line.file, stack.line.process, stack.rank, named) if named else stack


def _latest(stacks: Sequence[Stack]) -> list[Stack]:
    return list({_identity(stack): stack for stack in stacks if stack.threads}.values())


def _name_ranks(stacks: Sequence[Stack], job: Job) -> None:
    for stack in stacks:
        if stack.rank is None and (named := _RANK_IN_NAME.search(stack.line.file)):
            stack.rank = int(named[1])
        # A file that is named after its process has no rank in its name.
        if stack.pid is not None and stack.rank in (None, stack.pid):
            stack.rank = job.rank_of_pid.get(stack.pid, stack.rank if stack.world_size else None)


def _rank_one_node(stacks: Sequence[Stack], size: int | None) -> None:
    """torchrun's `[default2]:` gives a local rank. It is the rank, where nothing shows a second node."""
    local = {stack.line.local_rank for stack in stacks}
    nodes = {(stack.line.label, stack.line.host) for stack in stacks}
    if len(nodes) == 1 and (size or 0) <= len(local) and len({stack.line.file for stack in stacks}) == 1:
        for stack in stacks:
            stack.rank = stack.line.local_rank if stack.rank is None else stack.rank
