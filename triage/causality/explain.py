"""Walks back from each ending along the links, and sorts the job's errors around the roots that it reaches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from triage import limits
from triage.causality.links import link_to
from triage.causality.model import Explanation, Link
from triage.causality.scene import Scene
from triage.matching.rules import Tells
from triage.parsing.events import Event, ranks_of

# Walks start from this many kinds of ending at each end of the log, and stop after this many links.
_ENDINGS, _LINKS = 25, 12
_DETAILS = 12


def explain(scene: Scene) -> list[Explanation]:
    """The job's independent failures, the one to fix first on top."""
    paths: dict[Event, list[Link]] = {}
    for ending in _endings(scene):
        links = walk_back(ending, scene)
        root = links[0].cause if links else ending
        paths[root] = max(paths.get(root, []), links, key=_reach)
    roots = sorted(paths, key=lambda root: (root.line.file, root.start))
    if not (first := scene.most_telling(roots)):
        return []
    found = [gather(first, paths[first], scene.standing, scene)]
    for root in roots:
        if len(found) < limits.FAILURES_KEPT and _stands_alone(root, found, scene):
            found.append(gather(root, paths[root], scene.standing, scene))
    own = {event for explanation in found for event in explanation.alike}
    on_a_path = {event for links in paths.values() for link in links for event in (link.cause, link.effect)}
    fallout = [e for e in scene.standing if e not in own and (e in on_a_path or _follows(e, found[0], scene))]
    # An exit status is on no line, and is not one more error.
    return [replace(found[0], fallout=[event for event in fallout if event.line.number]), *found[1:]]


def _reach(links: list[Link]) -> tuple[int, bool, bool]:
    """Of the paths to one root, the longest is shown, and of equals a sure one to a process's end."""
    return len(links), all(link.sure for link in links), any(link.effect.rule.ends_run for link in links)


def _endings(scene: Scene) -> list[Event]:
    """One of each kind among the errors that ended a process, and those after the last that did."""
    last_death = {event.line.file: event for event in scene.standing if scene.ended(event)}
    kinds: dict[object, Event] = {}
    for event in scene.standing:
        death = last_death.get(event.line.file)
        trails = death is None or death.start < event.start or scene.apart(event, death)
        # A file with no death in it may hold a rank's last words, but a mere complaint there ended nothing.
        if scene.ended(event) or trails and (not last_death or event.tells >= Tells.DEATH):
            kinds.setdefault((scene.gist(event), event in scene.doomed_by), event)
    endings = list(kinds.values())
    return endings if len(endings) <= 2 * _ENDINGS else endings[:_ENDINGS] + endings[-_ENDINGS:]


def walk_back(ending: Event, scene: Scene) -> list[Link]:
    """The links from the root to this ending."""
    links: list[Link] = []
    visited, event = {ending}, ending
    while len(links) < _LINKS and (link := link_to(event, scene, visited)):
        links.insert(0, link)
        visited.add(event := link.cause)
    return links


def gather(root: Event, links: list[Link], events: Sequence[Event], scene: Scene) -> Explanation:
    gist, fate = scene.gist(root), scene.fates[root]
    same = (e for e in events if e.tells >= min(root.tells, Tells.SYMPTOM) and scene.gist(e) == gist)
    alike = [root, *(event for event in same if event is not root and not scene.apart(root, event))]
    frames = root.frames
    if not frames and root.role in ("error", "detail", "vague", "suspect"):
        raised = (e for e in events if e.frames and (e.rule.gpu or scene.gist(e) == gist) and scene.near(e, root))
        frames = next((event.frames for event in raised), [])
    unsure = None if fate.sure or links else fate.why
    return Explanation(root, links, alike, _details(root, events, scene), frames=frames, unsure_fate=unsure)


def _details(root: Event, events: Sequence[Event], scene: Scene) -> list[Event]:
    if scene.signatures["plain-bug"].search(root.text):
        return []
    kinds = {scene.gist(root): root}
    for event in events:
        if len(kinds) <= _DETAILS and _tells_more(event, root, scene):
            kinds.setdefault(scene.gist(event), event)
    return list(kinds.values())[1:]


def _tells_more(event: Event, root: Event, scene: Scene) -> bool:
    if root.role == "interrupt":
        return event.role == "interrupt"
    adds = event.tells in (Tells.SUSPECT, Tells.VAGUE, Tells.DETAIL, Tells.ERROR) or root.tells <= Tells.SUSPECT
    adds |= not root.exception and (event.tells is Tells.EXCEPTION or event.role == "death")
    adds |= event.rule is root.rule and not event.exception
    adds |= root.role == "death" and bool(scene.signatures["build-step"].search(event.text))
    return adds and scene.near(event, root) and scene.in_later_stage(event) == scene.in_later_stage(root)


def _follows(event: Event, explanation: Explanation, scene: Scene) -> bool:
    """Fallout, though no walk passed it: it came after the root, or says more about it."""
    root = explanation.root
    if scene.apart(root, event) and event.tells in (Tells.HINT, Tells.WEAK):
        return False
    return (
        scene.ended(event) or event in explanation.details or not scene.before(event, root) or event.role == "symptom"
    )


def _stands_alone(root: Event, found: list[Explanation], scene: Scene) -> bool:
    """Another rank's or task's own error of another kind, or someone else's log in the same text."""
    first = found[0].root
    if root.tells < Tells.EXCEPTION or any(root in (*other.alike, *other.details) for other in found):
        return False
    if scene.apart(first, root) or scene.is_further_member(root) and not (root.rule.gpu and first.rule.gpu):
        return True
    ranks = ranks_of(event for other in found for event in other.alike)
    if not (root.uncaught and ranks) or root.line.rank is None or root.line.rank in ranks:
        return False
    if first.tells < Tells.EXCEPTION or (root.rule.gpu and first.rule.gpu) or root.exception == first.exception:
        return False
    return not scene.signatures["collective-frame"].search(" ".join(frame.file for frame in root.frames[-3:]))
