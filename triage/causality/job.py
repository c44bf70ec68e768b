"""Puts causality together: the last run, how it ended, and the way back from there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from triage import limits
from triage.causality import divergence, hangs, kernel, origin
from triage.causality.activity import within
from triage.causality.ending import Ending
from triage.causality.explain import explain
from triage.causality.fate import FINISHED, Judge
from triage.causality.history import History
from triage.causality.model import Account, Explanation, Fate, Finding, Link
from triage.causality.scene import Scene
from triage.causality.suites import beyond_the_limit, explain_tests
from triage.matching.rules import Rule
from triage.matching.signatures import Signatures
from triage.parsing import collectives
from triage.parsing.collectives import Collectives
from triage.parsing.events import Event
from triage.parsing.exits import Exit
from triage.parsing.facts import Facts, world_size
from triage.reading.lines import Job, Line
from triage.report import Outcome

_RECORDED = Rule("flight-recorder", "timeout", "The ranks disagree about a collective")
# Past this many files they are the ranks' own, not one job's standard output and standard error.
_STREAMS = 4
_NAMES_RANKS = ("ranks-diverged", "rank-went-on", "rank-behind", "rank-late")


def account_for(
    job: Job, files: Sequence[History], dumps: Collectives, facts: Facts, signatures: Signatures, ended: Exit | None
) -> Account:
    logs = [log for log in files if not kernel.is_kernel_log(log)] or list(files)
    messages = [event for log in files if log not in logs for event in log.events if event.rule.kernel and event.tells]
    messages += [message for log in logs for message in kernel.pasted_messages(log)]
    ending = Ending(logs)
    scene = Scene(logs, _fates(logs, ending, set(messages)), signatures)
    hosts = {line.host for log in logs for line in log.lines if line.host}

    tests = explain_tests(scene)
    found = tests[: limits.FAILURES_KEPT] or explain(scene) or _stopped_without_reason(logs, ending)
    if ended and ended.claims_success:
        found = [failure for failure in found if _surely_crashed(failure, scene, ending)]
    outcome, last = _outcome(found, ending, signatures, running=bool(ended and ended.running))
    found = _with_hang(found, scene, dumps, facts)
    silence, of_stacks = ended.silence if ended else None, {}
    if silence is not None or dumps.stacks or any(event.stack for log in logs for event in log.markers):
        # Few jobs need it, and importing it would slow the start of all.
        from triage.causality.stalls import Stall

        finished = bool(ending.finish or ended and (ended.claims_success or ended.state == "COMPLETED"))
        stall = Stall(job, scene, dumps.stacks, world_size(facts), silence, finished)
        found, of_stacks = stall.weigh(found), stall.asides
    found = _with_divergence(found, scene)
    if found and found[0].root.finding == "stalled" and outcome != "stopped":
        outcome, last = "stopped" if ended and ended.stopped else "crashed", found[0].root.line
    found = [origin.locate(failure, job, hosts, facts, signatures) for failure in found]
    unrelated = dict.fromkeys(messages, "the job's own log shows no failure")
    if found:
        found[0], unrelated = kernel.weigh(messages, found[0], scene, job, hosts, ended.at if ended else None)
        teardown = [event for log in logs for event in log.markers if event.role == "teardown"]
        found[0] = replace(found[0], fallout=[*found[0].fallout, *(e for e in teardown if e not in found[0].alike)])
        # A job whose loss diverged may still have run to its end.
        ran_out = outcome == "finished" and ending.finish and ending.finish.sure
        outcome = outcome if ran_out or outcome == "stopped" else "crashed"
    elif ended and ended.state == "COMPLETED":
        outcome = "finished"
    recorded = any("entries" in document for _, document in job.dumps)
    of_no_help = recorded and not any(failure.finding and failure.finding.name in _NAMES_RANKS for failure in found)
    gaps = [("flight-recorder dumps", "they show no rank that is missing or did something else")] if of_no_help else []
    gaps += beyond_the_limit(tests)
    asides = _asides(scene, found, outcome) | unrelated | of_stacks
    return Account(outcome, ending.progress, ending.steps_run, last, found, asides, hosts, gaps)


def _fates(logs: Sequence[History], ending: Ending, left_out: set[Event]) -> dict[Event, Fate]:
    fates: dict[Event, Fate] = {}
    for log in (log for log in logs if log.errors):
        others = [other for other in logs if other is not log] if len(logs) <= _STREAMS else []
        fates |= Judge(log, others, ending.finish).fates()
    return {event: fate for event, fate in fates.items() if event not in left_out}


def _surely_crashed(failure: Explanation, scene: Scene, ending: Ending) -> bool:
    """Against an exit status of 0, an error must have ended its process: a launcher says so, or no work follows."""
    events = [failure.root, *(link.effect for link in failure.links)]
    deaths = [event for event in events if scene.ended(event) and scene.fates[event].sure and not event.test]
    if not deaths or failure.root.role == "interrupt":
        return False
    last, log = deaths[-1], scene.log_of(deaths[-1])
    # Steps that stop short of their plan were only flushed late.
    cut_short = ending.progress.total is not None and not ending.finish
    after = within(log.work_of.get(last.line.process, ()), last.end, log.end)
    work = [index for index in after if not scene.signatures["aftermath"].search(log.lines[index].text)]
    return last.rule.ends_run or last.role == "wrapper" or cut_short or not log.amounts_to_work(work)


def _stopped_without_reason(logs: Sequence[History], ending: Ending) -> list[Explanation]:
    """A task that was told to stop is mostly fallout. With no error before it and no work after, it is the ending."""
    for log in logs:
        told = log.signatures["told-to-stop"].search
        stops = [event for event in log.markers if event.role == "teardown" and told(event.text)]
        if stops and not (ending.finish or log.amounts_to_work([at for at in log.work if at > stops[-1].end])):
            return [Explanation(stops[0], alike=stops)]
    return []


def _outcome(
    found: list[Explanation], ending: Ending, signatures: Signatures, running: bool
) -> tuple[Outcome, Line | None]:
    if not found:
        return ending.without_failure(running)
    root, links = found[0].root, found[0].links
    stopped = root.role == "interrupt" or signatures["told-to-stop"].search(root.text)
    return "stopped" if stopped else "crashed", (links[-1].effect if links else root).line


def _with_hang(found: list[Explanation], scene: Scene, dumps: Collectives, facts: Facts) -> list[Explanation]:
    """Compares the ranks, where a collective is what failed. Dumps show more than lines, and may come alone."""
    size, signatures = world_size(facts), scene.signatures
    recorded = hangs.compare(dumps, size, signatures)
    if not found:
        return [_from_dumps_alone(recorded, dumps)] if recorded and recorded.name and not scene.logs else []
    first, root = found[0], found[0].root
    waited = root.role == "timeout" or not root.rule.fatal and any(event.role == "timeout" for event in first.fallout)
    if not (waited or recorded and (root.role == "symptom" or signatures["mismatch"].search(root.body))):
        return found
    finding = recorded if recorded and recorded.name in _NAMES_RANKS else None
    if finding is None and waited:
        markers = [event for log in scene.logs.values() for event in log.markers]
        finding = hangs.compare(collectives.from_lines([*scene.standing, *markers], signatures), size, signatures)
    if finding is None:
        return found
    if root.role == "timeout" or finding is recorded and not waited:
        first = replace(first, finding=finding, origin=finding.origin, frames=finding.frames or first.frames)
    elif finding.origin.rank is not None and len(first.alike) == 1 and root.line.rank is None:
        # The error names no rank, but it is that of the rank that the others waited for.
        first = replace(first, origin=finding.origin)
    return [first, *found[1:]]


def _from_dumps_alone(finding: Finding, dumps: Collectives) -> Explanation:
    who = (
        ""
        if finding.origin.rank is None or not finding.origin.why.startswith("it ")
        else f"rank {finding.origin.rank}: "
    )
    text = f"Flight recorder: {who}{finding.origin.why}"
    file = next((evidence.file for evidence in finding.evidence), None) or dumps.waits[0].evidence.file or ""
    event = Event(_RECORDED, Line(file, 0, text, text), 0, 0, [text])
    return Explanation(event, alike=[event], frames=finding.frames, origin=finding.origin, finding=finding)


def _with_divergence(found: list[Explanation], scene: Scene) -> list[Explanation]:
    """A diverged loss leads if the job's error is about such values, or if it had no error of its own."""
    diverged = next(filter(None, map(divergence.find, scene.logs.values())), None)
    if diverged is None:
        return found
    event, finding = diverged
    own = Explanation(event, alike=[event], origin=finding.origin, finding=finding)
    if found and scene.signatures["about-bad-values"].search(found[0].root.text):
        first = found[0]
        link = Link(event, first.root, "diverged", "the model's values were no longer finite", True)
        return [replace(own, links=[link, *first.links], fallout=[*first.alike, *first.fallout]), *found[1:]]
    return [own, *found] if not found or found[0].root.role == "interrupt" else [*found, own]


def _asides(scene: Scene, found: list[Explanation], outcome: Outcome) -> dict[Event, str]:
    used = {event for failure in found for event in (*failure.alike, *failure.fallout)}
    asides = {
        event: "from an earlier run or step in the same file" for log in scene.logs.values() for event in log.earlier
    }
    for event in (event for event in scene.errors if event not in used and not event.test):
        if event.role == "wrapper" and not event.line.number and found:
            continue  # The exit status of a job that failed is no news.
        why = scene.fates[event].why
        # A job script prints its closing line after a crash too.
        holds = why and (why != FINISHED or outcome == "finished")
        asides[event] = why if holds else "nothing ties it to the job's ending"
    markers = (event for log in scene.logs.values() for event in log.markers)
    return asides | {event: event.rule.title for event in markers if event.role in ("harmless", "warning")}
