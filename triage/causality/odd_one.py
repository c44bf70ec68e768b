"""Groups the ranks whose stacks agree, and finds the one that holds the others up."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from triage.causality.model import Finding
from triage.causality.peers import Peer, State
from triage.reading.ranks import as_ranges
from triage.report import Evidence, Frame, Origin

_GROUPS_TOLD, _RANGES_TOLD = 4, 8


class Comparison(NamedTuple):
    finding: Finding
    # "7 ranks wait in `all_reduce`; rank 2 is in `next_batch`, train.py:52"
    summary: str
    # The rank whose stack is shown.
    shown: Peer


@dataclass(eq=False)
class _Group:
    state: State
    peers: list[Peer] = field(default_factory=list)
    ranks: set[int] = field(default_factory=set)
    size: int = 0


def compare(peers: Sequence[Peer], world_size: int | None, timed_out: Collection[int]) -> Comparison | None:
    """`timed_out` are the ranks that say so in the log, whatever they have done since. None if no other is seen."""
    gone = _Group(State.TIMED_OUT, ranks=set(timed_out))
    by_place: dict[object, _Group] = {}
    for peer in peers:
        if peer.state is State.TIMED_OUT or peer.rank in timed_out and peer.state is State.ELSEWHERE:
            gone.ranks |= {peer.rank} if peer.rank is not None else set()
            gone.size += peer.rank is None
            continue
        place = peer.state, peer.operation, peer.site.name, peer.site.function, peer.site.line
        group = by_place.setdefault(place, _Group(peer.state))
        group.peers.append(peer)
        group.ranks |= peer.stack.copied_ranks | ({peer.rank} if peer.rank is not None else set())
        group.size += 1 + peer.stack.copies
    if not (groups := sorted(by_place.values(), key=lambda group: (group.state is State.ELSEWHERE, -group.size))):
        return None
    gone.ranks -= set().union(*(group.ranks for group in groups))
    gone.size += len(gone.ranks)
    return _Judge(groups, gone, world_size).compare()


class _Judge:
    def __init__(self, groups: list[_Group], gone: _Group, world_size: int | None) -> None:
        self._groups, self._gone, self._world_size = groups, gone, world_size
        self._waiting = [group for group in groups if group.state is not State.ELSEWHERE]
        self._elsewhere = [group for group in groups if group.state is State.ELSEWHERE]
        self._seen = gone.size + sum(group.size for group in groups)
        self._unseen = max(0, (world_size or 0) - self._seen)
        self._ranks = gone.ranks.union(*(group.ranks for group in groups))
        self._all_read = not any(peer.stack.among_unread for group in groups for peer in group.peers)

    def compare(self) -> Comparison:
        groups, waiting, elsewhere = self._groups, self._waiting, self._elsewhere
        outside, odd = sum(group.size for group in elsewhere), self._minority()
        if elsewhere and (waiting or self._gone.size) and (2 * outside <= self._seen or not odd):
            why = "it is the only rank that is not waiting" if outside == 1 else "several ranks are not waiting"
            least = min(elsewhere, key=lambda group: group.size)
            return self._found("rank-elsewhere", least, outside == 1, why, sure=2 * outside <= self._seen)
        # A rank runs ahead of its GPU until it next needs it, so where it waits for that tells nothing.
        if len(groups) > 1 and any(group.state is not State.BEHIND_DEVICE for group in groups):
            why = "its stack differs from the others'" if odd else "the ranks' stacks differ, and none stands out"
            # Ranks that agree may be waiting in a way that their frames do not show.
            name = "rank-elsewhere" if odd and not waiting else "stacks-differ" if elsewhere else "waits-differ"
            return self._found(name, odd or groups[-1], bool(odd), why, sure=not elsewhere)
        if elsewhere:
            why = "no rank stands out" if self._seen > 1 else "it is the only process whose stack is known"
            return self._found("stacks-agree", groups[0], False, why, sure=True)
        if self._unseen:
            return self._with_unseen()
        complete = self._world_size is not None and groups[0].state is State.IN_COLLECTIVE
        return self._found("waits-agree", groups[0], False, "no rank stands out", sure=complete)

    def _minority(self) -> _Group | None:
        """The one rank that is alone in its place, where every other has company."""
        alone = [group for group in self._groups if group.size == 1]
        return alone[0] if len(alone) == 1 and len(self._groups) > 1 else None

    def _with_unseen(self) -> Comparison:
        found = self._found("rank-unseen", self._groups[0], False, "the ranks that are seen only wait", sure=False)
        if self._unseen > 1 or len(self._ranks) < self._seen:
            return found
        rank = next(rank for rank in range(self._seen + 1) if rank not in self._ranks)
        origin = Origin(rank=rank, why="the others wait, and it alone has no stack")
        return found._replace(finding=replace(found.finding, origin=origin))

    def _found(self, name: str, shown: _Group, blamed: bool, why: str, sure: bool) -> Comparison:
        peer = shown.peers[0]
        why = "one process stands out, but the dump does not give its rank" if blamed and peer.rank is None else why
        values = {"collective": next(filter(None, (group.peers[0].operation for group in self._waiting)), "")}
        values |= {"frame": peer.site.place, "suspect": self._who(shown), "pid": str(blamed and peer.stack.pid or "")}
        told = [*self._groups[: _GROUPS_TOLD - 1], *self._groups[_GROUPS_TOLD - 1 :][-1:]]
        finding = Finding(
            name,
            Origin(rank=peer.rank if blamed else None, why=why),
            sure and self._all_read,
            {key: value for key, value in values.items() if value},
            [*_busy_worker(peer), *(self._evidence(group) for group in told if group is not shown)],
            _with_few_sources(peer),
        )
        return Comparison(finding, self._summary(told), peer)

    def _summary(self, told: list[_Group]) -> str:
        parts = [f"{self._who(self._gone)} timed out"] if self._gone.size else []
        parts += [self._say(group, with_site=len(self._waiting) > 1 or not self._elsewhere) for group in told]
        if rest := sum(group.size for group in self._groups if group not in told):
            parts.append(f"{rest:,} more {'is' if rest == 1 else 'are'} elsewhere")
        if self._unseen:
            parts.append(
                f"{self._unseen:,} of the {self._world_size:,} ranks {'has' if self._unseen == 1 else 'have'} no stack"
            )
        return "; ".join(parts)

    def _who(self, group: _Group, by_number: bool = False) -> str:
        if len(group.ranks) == group.size and (by_number or group.size == 1 or 2 * group.size <= self._seen):
            return f"rank{'s' * (group.size > 1)} {as_ranges(group.ranks, _RANGES_TOLD)}"
        if group.size == 1:
            pid = group.peers[0].stack.pid if group.peers else None
            return f"process {pid}" if pid else "one process" if self._seen > 1 else "the process"
        everyone = group.size == self._seen and not self._unseen and self._all_read
        return f"{'all ' * everyone}{group.size:,} ranks"

    def _say(self, group: _Group, with_site: bool, by_number: bool = False) -> str:
        who, peer, one = self._who(group, by_number), group.peers[0], group.size == 1
        if group.state is State.ELSEWHERE:
            return f"{who} {'is' if one else 'are'} {_where(peer.site)}"
        waits = f"{who} {'waits' if one else 'wait'}"
        if not peer.operation:
            return f"{waits} for {'the GPU' if group.state is State.BEHIND_DEVICE else 'others'} {_where(peer.site)}"
        return f"{waits} in `{peer.operation}`" + (f", {peer.site.name}:{peer.site.line}" if with_site else "")

    def _evidence(self, group: _Group) -> Evidence:
        line = group.peers[0].stack.line
        return Evidence(text=self._say(group, with_site=True, by_number=True), file=line.file, line=line.number or None)


def _busy_worker(rank: Peer) -> list[Evidence]:
    """A rank that waits for its data loader is held up by whichever worker is in the dataset's code."""
    busy = (worker for worker in rank.children if worker.is_helper and worker.site.user)
    if rank.state is not State.ELSEWHERE or rank.frames[-1].user or (worker := next(busy, None)) is None:
        return []
    line = worker.stack.line
    text = f"its worker, process {worker.stack.pid}, is {_where(worker.site)}"
    return [Evidence(text=text, file=line.file, line=line.number or None)]


def _where(site: Frame) -> str:
    place = f"{site.name}:{site.line}"
    return f"at {place}" if site.function.startswith("<") else f"in `{site.function}`, {place}"


def _with_few_sources(peer: Peer) -> list[Frame]:
    return [f if f in (peer.site, peer.frames[-1]) else f.model_copy(update={"source": None}) for f in peer.frames]
