"""The link rules. Each looks at one error, and names the error that led to it, or none.

The first rule that answers wins. To add one, write a function, and give it a name, a sentence and a place here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from triage.causality.model import Link, Result
from triage.causality.scene import Scene
from triage.matching.rules import EXCEPTION_STANDING, Tells
from triage.parsing.events import Event

# A program raises its own exception within this many ordinary lines of logging the one that it caught.
_RE_RAISE_LINES = 10
_LAST_WORDS_LINES = 2


class LinkRule(NamedTuple):
    name: str
    why: str
    find: Callable[[Event, Scene], Event | None]
    sure: bool


RULES: list[LinkRule] = []
Finder = Callable[[Event, Scene], Event | None]


def rule(name: str, why: str, sure: bool = True) -> Callable[[Finder], Finder]:
    def register(find: Finder) -> Finder:
        RULES.append(LinkRule(name, why, find, sure))
        return find

    return register


def link_to(effect: Event, scene: Scene, visited: set[Event]) -> Link | None:
    for name, why, find, sure in RULES:
        if (cause := find(effect, scene)) and cause not in visited:
            return Link(cause, effect, name, why, sure and scene.fates[cause].sure)
    return None


@rule("earlier stage", "an earlier stage of the script had failed, and this one failed at once", sure=False)
def _earlier_stage(effect: Event, scene: Scene) -> Event | None:
    if not scene.in_later_stage(effect):
        return None
    return scene.best_cause(effect, lambda event: event.line.file == effect.line.file and scene.ended(event))


@rule("team's rule", "a rule of yours ranks the other error higher")
def _outranked(effect: Event, scene: Scene) -> Event | None:
    return scene.best_cause(effect, lambda e: e.standing > max(effect.standing, EXCEPTION_STANDING))


@rule("kernel assertion", "this is how the failed assertion reaches the program")
def _kernel_assertion(effect: Event, scene: Scene) -> Event | None:
    if not effect.rule.gpu or effect.rule.explains or effect.rule.kernel:
        return None
    return scene.best_cause(effect, lambda e: e.rule.explains and e.rule.sticky and not scene.apart(e, effect))


@rule("kernel fault", "the GPU had reported a fault")
def _gpu_fault(effect: Event, scene: Scene) -> Event | None:
    if effect.role == "verdict" or not (effect.rule.gpu or effect.tells < Tells.ERROR):
        return None
    return scene.best_cause(effect, lambda e: e.role == "verdict" and e.rule.gpu)


@rule("stopped", "the job was being stopped from outside")
def _stopped(effect: Event, scene: Scene) -> Event | None:
    """The scheduler's own word says why, wherever it stands among the signals and lost peers."""
    if effect.role == "interrupt" and effect.rule.fatal:
        return None
    around_a_stop = effect.role == "interrupt" or effect.tells <= Tells.SYMPTOM
    if around_a_stop and (word := scene.best_cause(effect, lambda e: e.role == "interrupt" and e.rule.fatal)):
        return word
    if effect.role == "interrupt" and effect.exception:
        return scene.best_cause(effect, lambda e: e.role == "interrupt" and not e.exception)
    return scene.stopped_by.get(effect)


@rule("sticky context", "the earlier error had ruined this process's CUDA context")
def _sticky_context(effect: Event, scene: Scene) -> Event | None:
    cause = scene.doomed_by.get(effect)
    return cause if cause and cause.rule.sticky else None


@rule("same process", "this process was already dying")
def _same_process(effect: Event, scene: Scene) -> Event | None:
    return scene.doomed_by.get(effect)


@rule("left hanging", "the job had already failed, and was left running until it was stopped")
def _left_hanging(effect: Event, scene: Scene) -> Event | None:
    if effect.role != "interrupt":
        return None

    def fits(event: Event) -> bool:
        if event.role == "verdict":
            return True
        failed = event.tells >= Tells.TIMEOUT and event.role != "interrupt"
        # Under the scheduler's time limit a job may have outlived any error that did not end a process.
        plain = scene.ended(event) or not effect.rule.fatal and _lines_between(event, effect, scene) < _RE_RAISE_LINES
        return failed and plain and not scene.before(effect, event)

    return scene.best_cause(effect, fits)


@rule("reason", "the library had printed its reason")
def _reason(effect: Event, scene: Scene) -> Event | None:
    if effect.tells is Tells.VAGUE:
        return scene.best_cause(effect, lambda e: e.standing > effect.standing and not scene.apart(e, effect))
    if not effect.exception or not (effect.rule.gpu or scene.signatures["consequence"].search(effect.text)):
        return None

    def fits(event: Event) -> bool:
        return event.tells is Tells.ERROR and not event.rule.generic and event.start < effect.start

    return scene.best_cause(effect, lambda event: fits(event) and scene.near(event, effect))


@rule("raised after", "the program had just reported the other error")
def _raised_after(effect: Event, scene: Scene) -> Event | None:
    if effect.tells < Tells.DETAIL or effect.rule.explains or effect.role == "verdict":
        return None
    if scene.is_further_member(effect):
        return None

    def fits(event: Event) -> bool:
        if event.standing < effect.standing or event.line.file != effect.line.file or event.start >= effect.start:
            return False
        if scene.ended(event) and event.line.process != effect.line.process:
            return False
        # A compiler's error is followed by much output before the build gives up.
        follows = not event.exception or _lines_between(event, effect, scene) < _RE_RAISE_LINES
        return follows and not scene.apart(event, effect)

    return scene.best_cause(effect, fits)


@rule("last words", "the process said this just before it died")
def _last_words(effect: Event, scene: Scene) -> Event | None:
    if effect.role != "death" or scene.best_cause(effect, lambda e: e.tells > Tells.DEATH):
        return None

    def fits(event: Event) -> bool:
        return event.line.file == effect.line.file and 0 < effect.start - event.end <= _LAST_WORDS_LINES

    return scene.best_cause(effect, lambda event: event.role == "suspect" and fits(event))


@rule("killed", "the process died of the other error")
def _killed(effect: Event, scene: Scene) -> Event | None:
    if effect.role != "death":
        return None

    def fits(event: Event) -> bool:
        if event.role == "verdict" or event.role == "timeout" and scene.before(event, effect):
            return True
        return event.standing > effect.standing and _may_still_matter(event, effect, scene)

    return scene.best_cause(effect, fits)


@rule("waited for", "these ranks waited for one that had already failed")
def _waited_for(effect: Event, scene: Scene) -> Event | None:
    if effect.role != "timeout":
        return None

    def fits(event: Event) -> bool:
        if event.role == "symptom":
            return event.line.level not in ("W", "WARNING") and scene.before(event, effect)
        failed = (
            event.role == "verdict"
            or event.standing > effect.standing
            and event.role != "interrupt"
            and not scene.before(effect, event)
        )
        return failed and _may_still_matter(event, effect, scene)

    return scene.best_cause(effect, fits)


@rule("lost peer", "this process lost its connection to one that had failed")
def _lost_peer(effect: Event, scene: Scene) -> Event | None:
    if effect.tells is not Tells.SYMPTOM:
        return None

    def fits(event: Event) -> bool:
        if event.role == "timeout":
            return not scene.before(effect, event)
        return event.standing > effect.standing and _may_still_matter(event, effect, scene)

    return scene.best_cause(effect, fits)


@rule("wraps", "this only reports that something else failed")
def _wraps(effect: Event, scene: Scene) -> Event | None:
    if effect.tells >= Tells.SYMPTOM and effect.tells is not Tells.SUSPECT:
        return None

    def fits(event: Event) -> bool:
        # Of two wrappers, the program's own says more than the launcher's.
        inner = event.exception and not event.rule.ends_run and effect.rule.ends_run
        return event.standing > effect.standing or bool(inner) and event.standing == effect.standing

    # A process that gave up before any timeout did not die of one.
    in_time = scene.best_cause(effect, lambda e: fits(e) and not (e.role == "timeout" and scene.before(effect, e)))
    return in_time if in_time and in_time.tells >= Tells.SYMPTOM else scene.best_cause(effect, fits)


@rule("last error", "the launcher reports a failure, and no later error explains it", sure=False)
def _last_error(effect: Event, scene: Scene) -> Event | None:
    """What looked handled was not, if the work printed after it may have been buffered."""
    if effect.tells > Tells.SYMPTOM or not any(event.rule.ends_run for event in scene.standing):
        return None
    doubtful = (
        e for e in reversed(scene.errors) if scene.fates[e].result is Result.SURVIVED and not scene.fates[e].sure
    )
    return next((event for event in doubtful if event.tells is Tells.EXCEPTION and not event.in_passing), None)


def _lines_between(earlier: Event, later: Event, scene: Scene) -> int:
    same_file = earlier.line.file == later.line.file
    log = scene.log_of(earlier)
    return log.ordinary_between(earlier.end, later.start if same_file else log.end)


def _may_still_matter(event: Event, effect: Event, scene: Scene) -> bool:
    """It ended a process, or little was printed between it and the effect."""
    if scene.apart(event, effect):
        return False
    return scene.ended(event) or _lines_between(event, effect, scene) < 3 * _RE_RAISE_LINES
