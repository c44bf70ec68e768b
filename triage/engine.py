"""The one way through: bytes, lines, events, failures, diagnosis, report.

Front ends import from here, or from `triage`, and not from the stages.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from triage.causality.history import History
from triage.causality.job import account_for
from triage.causality.period import period_of
from triage.errors import Inconclusive, InputError
from triage.knowledge.base import Folders, Knowledge, configured_folders
from triage.knowledge.base import load as load_knowledge
from triage.knowledge.diagnosis import Diagnoser, Diagnosis
from triage.knowledge.observing import observe, observe_stored, own_facts, scopes
from triage.knowledge.surroundings import Surroundings
from triage.parsing import dumps, exits
from triage.parsing.collectives import Collectives
from triage.parsing.exits import SHELL_OFFSET, Exit
from triage.parsing.facts import Facts
from triage.parsing.parser import Parser
from triage.reading.decoding import printable, printable_line
from triage.reading.lines import Job, Line
from triage.reading.reader import JobReader, OnRead
from triage.reading.sources import Source
from triage.report import Evidence, Fact, Failure, Report
from triage.reporting import failures, notes

if TYPE_CHECKING:
    from triage.comparing.model import Comparison
    from triage.comparing.runs import Run

__all__ = [
    "SHELL_OFFSET", "Exit", "Folders", "Knowledge", "OnRead", "Source",
    "analyze", "analyze_to_keep", "compare", "compare_with_result", "configured_folders", "diagnose_again",
    "given_facts", "load_knowledge", "passage",
]  # fmt: skip
_FACT_NAME_CHARS, _FACT_CHARS = 60, 200
_TOO_LITTLE_KEPT = (
    "This answer rests on more of the log than was kept. Look the log up again, with the output of `triage env`"
    " pasted above it."
)


def analyze(
    *sources: Source | Sequence[Source],
    text: str | None = None,
    env: Source | None = None,
    facts: Mapping[str, str] | None = None,
    corpus: Folders | Knowledge = None,
    progress: OnRead | None = None,
    digest: bool = False,
    ended: Exit | None = None,
) -> Report:
    """Diagnoses one job.

    A source is a path (a file, a folder, `-` or a link), bytes, a binary stream, a `(name, stream)` pair, an exception,
    or a list of those. A string is always a path: give log text as `text`. `env` describes the environment, and
    `facts` states some outright, as in `{"gpu": "H100"}`. `corpus` names folders of further causes, or is what
    was loaded from them. `progress` is called with the bytes read and the bytes expected (0 if unknown).
    `digest` keeps the log's telling lines for `Report.to_brief`.
    `ended` is for triage's own commands, which know an exit status or Slurm's state.

    Raises InputError if the input is missing, empty, not text or over a limit.
    """
    given: list[Source] = []
    for source in sources:
        given += source if isinstance(source, list) else [source]  # type: ignore[list-item]
    if text is not None:
        given.append(text.encode(errors="replace"))
    if given and all(isinstance(source, SystemExit) and not source.code for source in given):
        return Report(status="ok", outcome="finished")
    if not (given or ended):
        raise InputError("no input: give a path, a stream or text")
    knowledge = corpus if isinstance(corpus, Knowledge) else load_knowledge(corpus)
    report, logs = _analyze(knowledge, given, env, facts, progress, ended)
    if not report.failures and any(isinstance(source, BaseException) for source in given):
        raise Inconclusive("this exception's words show no failure: pass it once it is raised, with its traceback")
    if digest:
        from triage.reporting.digest import condense

        report.digest = condense(logs, report.failures, knowledge.signatures)
    return report


def analyze_to_keep(sources: Sequence[Source], knowledge: Knowledge) -> Report:
    """With its digest, the lines that it cites and its settings, for a page that needs them after the log is gone."""
    from triage.comparing.runs import setting_tables
    from triage.reporting.digest import condense
    from triage.reporting.quotes import with_quotes

    report, logs = _analyze(knowledge, sources)
    report.digest = condense(logs, report.failures, knowledge.signatures)
    kept = with_quotes(report, {log.file: log.lines for log in logs})
    kept.setting_tables = setting_tables(report, logs, knowledge.signatures)
    return kept


def compare(
    good: str, bad: str, *, one_job: bool = False, corpus: Folders = None, progress: OnRead | None = None
) -> Comparison:
    """What changed between two paths, each a job or a folder of runs. `progress` counts runs."""
    from triage.comparing import sides

    knowledge = load_knowledge(corpus)
    return sides.compare((good, bad), one_job, partial(_analyze, knowledge), knowledge, progress)


def compare_with_result(
    good_name: str, good: Sequence[Source], name: str, report: Report, own_log: Sequence[Source], knowledge: Knowledge
) -> Comparison:
    """What changed between a good run and a stored result. With no `own_log`, only as far as the report tells."""
    from triage.comparing import runs, stored

    def read(side: str, called: str, sources: Sequence[Source], facts: Mapping[str, str]) -> Run:
        try:
            return runs.describe(called, *_analyze(knowledge, sources, facts=facts), knowledge)
        except InputError as error:
            raise InputError(f"{side} could not be used. {error}") from None

    again = read("This result's log", name, own_log, given_facts(report)) if own_log else None
    return stored.compare(read("The good log", good_name, good, {}), name, report, again, knowledge)


def passage(path: str, file: str, numbers: range, corpus: Folders = None) -> list[Evidence]:
    """Those lines of `file`, masked. `path` is that file, or the archive or export that holds it."""
    from triage.reading.passages import PassageReader

    knowledge = load_knowledge(corpus)
    lines = PassageReader(knowledge.signatures, lambda: knowledge.scanner, file, numbers).passage(path)
    return [Evidence(text=line.raw, file=line.file, line=line.number) for line in lines]


def _analyze(
    knowledge: Knowledge,
    given: Sequence[Source],
    env: Source | None = None,
    facts: Mapping[str, str] | None = None,
    progress: OnRead | None = None,
    ended: Exit | None = None,
) -> tuple[Report, list[History]]:
    has_ended = ended is not None and not ended.running
    job = _read(knowledge, given, progress, required=not has_ended)
    logs = _histories(knowledge, job, ended)
    recorded, unread = dumps.read(job.dumps, knowledge.signatures)
    if not (logs or recorded.enqueued or recorded.waits or has_ended) and len(unread) == len(job.dumps):
        raise InputError(": ".join([*job.gaps, *unread][-1]) if job.gaps or unread else "no text to read")
    surroundings = Surroundings(logs, _facts_from_the_caller(knowledge, env, facts or {}), knowledge)
    report = _report(knowledge, job, logs, recorded, unread, surroundings, ended)
    if not (report.failures or has_ended):
        _refuse_if_in_doubt(job)
        if limited := job.cut_short or (job.thinned if report.outcome != "finished" else None):
            raise Inconclusive(f"{': '.join(limited)}; the rest shows no failure, but the job may have failed")
    return report, logs


def diagnose_again(report: Report, position: int, given: Mapping[str, str], knowledge: Knowledge) -> Report:
    """With further facts, and without the log. Where it began, the excerpt and the fingerprint stay.

    An empty value withdraws an earlier answer. Other failures follow, if their causes go by a fact that changed.
    """
    kept = [fact for fact in report.facts if fact.implied_by is None and not (_was_given(fact) and fact.name in given)]
    stated = {fact.name: fact for fact in kept} | _stated_facts(knowledge, given)
    facts = knowledge.facts.completed(stated, [])
    environment = {name: fact.value for name, fact in facts.items()}
    changed = {name for name, _ in environment.items() ^ report.environment.items()}
    again = [
        _diagnosed_again(report, failure, facts, knowledge)
        if index == position or (failure.observation and _goes_by(failure, changed, knowledge))
        else failure
        for index, failure in enumerate(report.failures)
    ]
    # What the log itself says stays listed before the answer that overrules it, for when that is withdrawn.
    overruled = [fact for fact in kept if fact is not stated[fact.name]]
    return report.model_copy(
        update={"failures": again, "facts": [*overruled, *facts.values()], "environment": environment}
    )


def given_facts(report: Report) -> dict[str, str]:
    """Those that someone stated, and not the log."""
    return {fact.name: fact.value for fact in report.facts if _was_given(fact)}


def _was_given(fact: Fact) -> bool:
    return fact.file is None and fact.implied_by is None


def _goes_by(failure: Failure, names: set[str], knowledge: Knowledge) -> bool:
    causes = filter(None, (knowledge.cause(entry.id) for entry in failure.considered))
    return any(names & {*cause.when, *cause.affected, *cause.fixed} for cause in causes)


def _diagnosed_again(report: Report, failure: Failure, facts: Facts, knowledge: Knowledge) -> Failure:
    seen = failure.observation or observe_stored(failure, report.notes)
    diagnoser = Diagnoser(
        knowledge, [Line(clue.file or "", clue.line or 0, clue.text, clue.text) for clue in seen.clues]
    )

    def diagnose(facts: Facts) -> Diagnosis:
        own = own_facts(seen, failure.frames, failure.primary, knowledge.signatures)
        job_wide = {name: fact for name, fact in facts.items() if name != "phase" or fact.file is None}
        return diagnoser.diagnose(
            seen, failure.frames, own | job_wide, failure.primary, lambda at: seen.clues[at].scope
        )

    if failure.observation is None and failure.cause:
        before = knowledge.facts.completed({fact.name: fact for fact in report.facts if fact.implied_by is None}, [])
        stored, weighed = knowledge.cause(failure.cause.id), diagnose(before).considered
        if not any(stored and entry.id == stored.id and entry.verdict != "ruled out" for entry in weighed):
            raise InputError(_TOO_LITTLE_KEPT)
    return failure.model_copy(update=vars(diagnose(facts)))


def _read(
    knowledge: Knowledge, sources: Sequence[Source], progress: OnRead | None = None, required: bool = True
) -> Job:
    return JobReader(knowledge.signatures, lambda: knowledge.scanner, progress).read(sources, required)


def _refuse_if_in_doubt(job: Job) -> None:
    """Finding no failure means nothing if only documents of unknown layout were read."""
    if job.in_doubt and not job.dumps and all(lines[0].file in job.in_doubt for lines in job.files):
        raise InputError(": ".join(next(iter(job.in_doubt.items()))))


def _histories(knowledge: Knowledge, job: Job, ended: Exit | None) -> list[History]:
    signatures, table = knowledge.signatures, knowledge.reference["exits"]
    logs: list[History] = []
    for lines in filter(None, job.files):
        events = Parser(lines, signatures, knowledge.bare_errors, knowledge.team_errors).events()
        if ended and not logs and (stop := exits.stop_event(ended, lines, table, signatures)):
            events = sorted([*events, stop], key=lambda event: event.start)
        logs.append(History(lines, events, signatures))
    if ended and (last := exits.exit_event(ended, table, signatures)):
        logs.append(History([last.line], [last], signatures))
    return logs


def _facts_from_the_caller(knowledge: Knowledge, env: Source | None, stated: Mapping[str, str]) -> Facts:
    """What the caller states counts more than the environment file."""
    listed = [] if env is None else [line for lines in _read(knowledge, [env]).files for line in lines]
    return (knowledge.facts.read(listed) if listed else {}) | _stated_facts(knowledge, stated)


def _stated_facts(knowledge: Knowledge, stated: Mapping[str, str]) -> Facts:
    if not stated:
        return {}
    from triage.knowledge.answers import answers_of

    mask, answers = knowledge.signatures.secrets.mask_value, answers_of(knowledge)
    cleaned = {
        printable(name[:_FACT_NAME_CHARS]): mask(name, printable_line(value))[:_FACT_CHARS]
        for name, value in stated.items()
    }
    facts = (answers.as_fact(name, value) for name, value in cleaned.items() if value)
    return {fact.name: fact for fact in facts}


def _report(
    knowledge: Knowledge,
    job: Job,
    logs: list[History],
    recorded: Collectives,
    unread: list[tuple[str, str]],
    surroundings: Surroundings,
    ended: Exit | None,
) -> Report:
    signatures = knowledge.signatures
    account = account_for(job, logs, recorded, surroundings.facts, signatures, ended)
    lines_of = {log.file: log.lines for log in logs}
    found: list[Failure] = []
    shown = surroundings.facts
    for explanation in account.explanations:
        diagnoser, facts = surroundings.of(explanation.root.line)
        frames, place = list(explanation.frames), failures.cite(explanation.root.line)
        seen = observe(explanation, account, facts)
        own = facts | own_facts(seen, frames, place, signatures)
        diagnosis = diagnoser.diagnose(seen, frames, own, place, scopes(explanation, diagnoser.lines, lines_of))
        found.append(failures.write(explanation, diagnosis, lines_of.get(explanation.root.line.file, []), signatures))
        shown = own if len(found) == 1 else shown
    gaps = [*job.gaps, *unread, *account.gaps]
    gaps += [(source, "this pattern is too slow, and counts as no match") for source in sorted(knowledge.slow)]
    return Report(
        status="failed" if found else "ok",
        outcome=account.outcome,
        progress=account.progress,
        period=period_of(logs, account),
        ending=failures.cite(account.ending) if account.ending else None,
        environment={name: fact.value for name, fact in shown.items()},
        failures=found,
        notes=notes.write(gaps, account.asides, found, signatures),
        facts=list(shown.values()),
        hosts=sorted(account.hosts),
    )
