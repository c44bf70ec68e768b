"""Names the rank and the host where a failure began, and says how that is known."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from triage.causality.model import Explanation
from triage.matching.patterns import groups
from triage.matching.signatures import Signatures
from triage.parsing.events import Event, ranks_of
from triage.parsing.facts import Facts, world_size
from triage.parsing.hits import LOUD_LEVELS
from triage.reading.hosts import short
from triage.reading.lines import Job
from triage.reading.ranks import as_ranges
from triage.report import Origin

# A job of up to this many ranks is taken to run on one node, where local ranks are global.
_RANKS_OF_A_NODE = 8
_ERRORS_READ = 50
Answer = tuple[int | None, str] | None


def locate(failure: Explanation, job: Job, hosts: Collection[str], facts: Facts, signatures: Signatures) -> Explanation:
    witnesses = _Witnesses(failure, job, facts, signatures)
    rank, why = (failure.origin.rank, failure.origin.why) if failure.origin.why else witnesses.rank()
    root = failure.root
    failed_hosts = {event.line.host for event in failure.alike} - {None}
    failed_hosts |= {job.hosts.get(rank) for rank in ranks_of(failure.alike)} if job.hosts else set()
    host = None
    if rank is not None and rank in job.hosts:
        host = job.hosts[rank]
    elif signatures["names-the-reporter"].search(root.text):
        host = None
    elif rank in (None, root.line.rank) and len(failed_hosts) == 1 and root.role not in ("timeout", "symptom"):
        host = failed_hosts.pop()
    elif len(hosts) == 1 and "multi_node" not in facts and (witnesses.size or 1) <= _RANKS_OF_A_NODE:
        host = min(hosts)
    stands_out = host is not None and rank is None and _stands_out(host, failure, job, hosts)
    if stands_out:
        why = f"only this host's ranks ({as_ranges(ranks_of(failure.alike), 8)}) failed this way, of {len(hosts)} hosts"
    return replace(failure, origin=Origin(rank=rank, host=host, why=why), host_stands_out=stands_out)


def _stands_out(host: str, failure: Explanation, job: Job, hosts: Collection[str]) -> bool:
    """Several ranks of one host fail, most of those that it has, while the other hosts' do not."""
    failed = ranks_of(failure.alike)
    its_ranks = {rank for rank, other in job.hosts.items() if other == host}
    others = {short(other) for other in hosts} - {short(host)}
    return bool(others) and len(failed) > 1 and 2 * len(failed) > len(its_ranks) and failure.root.role != "interrupt"


class _Witnesses:
    """Each method reads one kind of evidence. `rank` asks them in order, the most direct first."""

    def __init__(self, failure: Explanation, job: Job, facts: Facts, signatures: Signatures) -> None:
        self._failure, self._root, self._job, self._signatures = failure, failure.root, job, signatures
        self.size = world_size(facts)
        stated = facts.get("multi_node")
        self._one_node = stated.value != "true" if stated else (self.size or 0) <= _RANKS_OF_A_NODE

    def rank(self) -> tuple[int | None, str]:
        asked: list[Callable[[], Answer]] = [
            *(self._stopped, self._peers, self._prefixes, self._message, self._process_count),
            *(self._details, self._launcher, self._victims, self._device),
        ]
        return next(filter(None, (ask() for ask in asked)), (None, ""))

    def _ranks(self, events: Iterable[Event]) -> set[int]:
        events = list(events)
        local = {e.line.local_rank for e in events if e.line.rank is None and e.line.local_rank is not None}
        return ranks_of(events) | (local if self._one_node else set())

    def _fallout(self, *roles: str) -> set[int]:
        return self._ranks(event for event in self._failure.fallout if event.role in roles)

    def _stopped(self) -> Answer:
        return (None, "the job was stopped from outside") if self._root.role == "interrupt" else None

    def _peers(self) -> Answer:
        """A rank that waits or loses a peer is not where it began."""
        if self._root.role not in ("symptom", "timeout") or self.size == 1:
            return None
        if awaited := self._signatures["waited-for"].search(self._root.body):
            return int(groups(awaited)["rank"]), "the others were waiting for it"
        victims = self._ranks(self._failure.alike) | self._fallout("symptom", "timeout")
        if self.size and victims and len(silent := set(range(self.size)) - victims) == 1:
            return silent.pop(), "it is the only rank that neither lost a peer nor timed out"
        return None, "the ranks in the log only report losing a peer"

    def _prefixes(self) -> Answer:
        own = self._ranks(self._failure.alike)
        if len(own) > 1:
            return None, f"ranks {as_ranges(own, 8)} failed alike"
        if own and any(event.line.echoes and event.line.echo_ranks is None for event in self._failure.alike):
            return None, "several processes failed alike"
        if not own:
            return None
        others = self._ranks(self._failure.fallout) - own
        return own.pop(), "the only rank that failed on its own" if others else "the only rank that reports it"

    def _message(self) -> Answer:
        failure, signatures = self._failure, self._signatures
        alike = failure.alike[:_ERRORS_READ]
        spawned = [event for event in failure.fallout[:_ERRORS_READ] if signatures["re-raise"].search(event.text)]
        said = [signatures["rank-in-error"].search(event.text) for event in (*alike, *self._root.chained, *spawned)]
        caught = (event.heading for event in alike if event.heading and not event.uncaught)
        said += [signatures["rank-in-heading"].search(line.text) for line in caught if line.level in LOUD_LEVELS]
        stated = [groups(found) for found in said if found]
        named = {values.get("rank") or values["local_rank"] for values in stated if "rank" in values or self._one_node}
        if len(named) == 1:
            return int(named.pop()), "the error names it"
        pids = (signatures["pid-in-error"].search(event.body) for event in self._root.chained)
        ranks = [self._job.rank_of_pid[int(pid[1])] for pid in pids if pid and int(pid[1]) in self._job.rank_of_pid]
        return (ranks[-1], "the error names its process") if ranks else None

    def _process_count(self) -> Answer:
        if self.size == 1:
            return 0, "the job has one rank"
        raised = sum(bool(event.exception) for event in self._failure.alike)
        return (None, "several processes failed alike") if raised > 1 and not self._root.test else None

    def _details(self) -> Answer:
        related = self._ranks(event for event in self._failure.details if event.rule.gpu or event.role == "death")
        if len(related) == 1:
            return related.pop(), "the only rank that reports it"
        if self._root.role != "verdict":
            return None
        killed = self._fallout("death")
        return (killed.pop(), "the only rank that was killed") if len(killed) == 1 else (None, "")

    def _waiting(self) -> set[int]:
        unlabelled = (e for e in self._failure.fallout if e.role == "timeout" and e.line.rank is None)
        stated = (self._signatures["group-rank"].search(event.line.text) for event in unlabelled)
        in_default = {int(found["rank"]) for found in stated if found and groups(found).get("group", "0") == "0"}
        return self._fallout("timeout", "symptom") | in_default

    def _exits(self) -> set[int]:
        by_itself = self._signatures["own-exit"].search
        return self._ranks(e for e in self._failure.fallout if e.role == "death" or by_itself(e.text)) - self._waiting()

    def _launcher(self) -> Answer:
        exits = self._exits()
        return (exits.pop(), "the only rank that the launcher saw fail by itself") if len(exits) == 1 else None

    def _victims(self) -> Answer:
        waiting = self._waiting()
        if self.size and waiting and len(left := set(range(self.size)) - waiting) == 1:
            return left.pop(), "all the other ranks were waiting for it"
        return None

    def _device(self) -> Answer:
        device = self._signatures["device-in-error"].search(self._root.text)
        if device and self._one_node and (self.size or 0) > 1 and not self._exits():
            return int(device[1]), "the error names its GPU"
        seen = set(self._job.rank_of_pid.values())
        if len(seen) == 1 and self.size is None and self._root.role == "death":
            return seen.pop(), "the only rank in the log"
        return None
