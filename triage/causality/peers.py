"""Which of the processes in a dump of stacks are ranks, and what each of those is doing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from triage.matching.patterns import groups
from triage.matching.signatures import Signatures
from triage.parsing.stacks import Stack, Thread
from triage.report import Frame


class State(Enum):
    IN_COLLECTIVE = auto()
    # For the GPU or for backward to end, which is where a collective that was only enqueued holds a rank up.
    BEHIND_DEVICE = auto()
    # It has given up waiting.
    TIMED_OUT = auto()
    ELSEWHERE = auto()


@dataclass(eq=False)
class Peer:
    stack: Stack
    rank: int | None
    # Of the thread that does its work, outermost first.
    frames: list[Frame]
    state: State
    operation: str
    # The innermost frame of the user's own, outside the collective.
    site: Frame
    # What it was started to run, and whether multiprocessing started it.
    entry: str
    is_child: bool
    is_helper: bool
    waits_for_children: bool
    children: list[Peer] = field(default_factory=list)


def ranks_among(stacks: Sequence[Stack], signatures: Signatures) -> list[Peer]:
    peers = [peer for stack in stacks if (peer := _peer(stack, signatures))]
    by_pid = {(peer.stack.line.file, pid): peer for peer in peers if (pid := peer.stack.pid)}
    roots: list[Peer] = []
    for peer in peers:
        parent = by_pid.get((peer.stack.line.file, peer.stack.parent or 0))
        (parent.children if parent and parent is not peer else roots).append(peer)
    found = _descend(roots)
    if not any(peer.children for peer in peers):
        found = _without_strays(found)
    # Processes that only inherited one rank, as from a batch script, have none that is known.
    claims = Counter(peer.rank for peer in found)
    for peer in found:
        peer.rank = peer.rank if claims[peer.rank] == 1 else None
    return found


def _descend(roots: list[Peer]) -> list[Peer]:
    """Below a launcher are ranks, and below a rank are its workers."""
    found, levels = [], [roots]
    while levels:
        level = levels.pop()
        alone = sum(not peer.is_helper for peer in level) == 1
        for peer in level:
            if peer.is_helper or _launches(peer, alone):
                levels.append(peer.children)
                continue
            equals = [child for child in peer.children if _is_equal(child, peer)]
            # Lightning's first process is rank 0, and starts the others.
            peer.rank = 0 if peer.rank is None and any(child.rank == 1 for child in equals) else peer.rank
            found += [peer, *equals]
    return found


def _launches(peer: Peer, alone: bool) -> bool:
    children = [child for child in peer.children if not child.is_helper]
    if not children or peer.state is not State.ELSEWHERE:
        return False
    ranks = {child.rank for child in children} - {None}
    other_program = all(child.entry != peer.entry for child in children)
    if len(ranks) > 1 and ((peer.rank or 0) in ranks or other_program):
        return True
    if any(child.state is State.IN_COLLECTIVE for child in children):
        return other_program or peer.waits_for_children
    return alone and (peer.waits_for_children or any(child.children for child in peer.children if child.is_helper))


def _is_equal(child: Peer, parent: Peer) -> bool:
    same_program = child.entry == parent.entry and not child.is_child
    own_rank = child.rank not in (None, parent.rank)
    return not child.is_helper and (own_rank or same_program or child.state is State.IN_COLLECTIVE)


def _without_strays(peers: list[Peer]) -> list[Peer]:
    """Where no dump names a parent: multiprocessing's children are ranks only if they wait, or nothing else works."""
    programs: dict[tuple[bool, str], list[Peer]] = defaultdict(list)
    for peer in peers:
        programs[peer.is_child, peer.entry if peer.is_child else ""].append(peer)
    waiting = [same for same in programs.values() if any(peer.state is not State.ELSEWHERE for peer in same)]
    started = [peer for peer in programs[False, ""] if not peer.waits_for_children]
    kept = {peer for same in waiting for peer in same} or set(programs[False, ""] if started else peers)
    ranks = {peer.rank for peer in kept}
    return [peer for peer in peers if peer in kept or peer.rank is not None and peer.rank not in ranks]


def _peer(stack: Stack, signatures: Signatures) -> Peer | None:
    if (main := stack.main_thread(signatures)) is None:
        return None

    def holds(phrase: str, calls: Sequence[str]) -> bool:
        return any(map(signatures[phrase].search, calls))

    starts = (at + 1 for at, call in enumerate(main.calls[:-1]) if signatures["child-start-frame"].search(call))
    start = max(starts, default=0)
    main = Thread(main.name, main.frames[start:], main.native)
    thread = main
    if holds("delegating-frame", main.calls[-1:]):
        others = [other for other in stack.threads if other.frames and other.frames[-1] is not main.frames[-1]]
        busy = [other for other in others if not holds("idle-frame", other.calls[-1:])]
        # A thread that only sleeps between heartbeats is no stand-in for backward, whose own have no Python start.
        busy = [
            t for t in busy if not (holds("waits-in-backward", main.calls) and holds("thread-start-frame", t.calls))
        ]
        thread = min(busy, key=lambda other: _state(other, signatures)[0].value, default=main)
    state, operation, outside = _state(thread, signatures)
    frames = thread.frames if thread is main else [*main.frames, *thread.frames]
    callers = frames[: len(frames) - len(thread.frames) + outside] or frames
    site = next((frame for frame in reversed(callers) if frame.user), callers[-1])
    helper, waits = holds("helper-frame", main.calls), holds("waits-for-children", main.calls)
    return Peer(stack, stack.rank, frames, state, operation, site, main.calls[0], start > 0, helper, waits)


def _state(thread: Thread, signatures: Signatures) -> tuple[State, str, int]:
    """With the call that it waits in, and how many of its frames are outside that."""
    calls, depth = [*thread.calls, *thread.native], len(thread.frames)
    if any(map(signatures["unwinding-frame"].search, calls)):
        return State.TIMED_OUT, "", depth
    backward = signatures["waits-in-backward"].search(calls[depth - 1])
    for at, call in enumerate(calls):
        if found := signatures["waits-in-collective"].search(call):
            return State.IN_COLLECTIVE, groups(backward or found).get("operation", ""), min(at, depth)
    if backward:
        return State.BEHIND_DEVICE, backward["operation"], depth
    in_code = signatures["code-waits-for-device"].search(thread.frames[-1].source or "")
    waits = in_code or any(map(signatures["waits-for-device"].search, calls))
    return State.BEHIND_DEVICE if waits else State.ELSEWHERE, "", depth
