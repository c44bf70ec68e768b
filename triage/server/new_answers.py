"""Gives stored results the answers that the team's causes now lead to. It runs in a worker process."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from triage.engine import Knowledge, diagnose_again
from triage.errors import InputError
from triage.fleet import filing
from triage.knowledge.causes import KnownCause
from triage.knowledge.observing import observe_stored
from triage.report import Clue, Failure, Observation, Report
from triage.reporting.quotes import QuotedReport
from triage.server import team_causes
from triage.store import rediagnosed
from triage.store.database import connect, transaction
from triage.store.reports import load_report


def renew_reports(database: Path, report_ids: list[int], corpus: team_causes.Corpus) -> None:
    knowledge = team_causes.knowledge(corpus)
    with closing(connect(database)) as db:
        ours = rediagnosed.remember_team_causes(db, (cause.id for cause in _of_the_team(knowledge)))
        rediagnosed.take_up(db, report_ids)
        for stored in filter(None, (load_report(db, report_id) for report_id in report_ids)):
            report = stored.report
            failures = [_renewed(report, position, knowledge, ours) for position in range(len(report.failures))]
            if failures == report.failures:
                continue
            with transaction(db):
                # Whoever changed it meanwhile diagnosed it with the same causes.
                if load_report(db, stored.id) == stored:
                    filing.answer_anew(db, stored, report.model_copy(update={"failures": failures}))


def _renewed(report: Report, position: int, knowledge: Knowledge, ours: Collection[str]) -> Failure:
    """An answer changes only to or from a team's cause: the rest were made from the whole log, which is gone."""
    failure = report.failures[position]
    was_ours = failure.cause is not None and failure.cause.id in ours
    if not (was_ours or _calls_for_a_team_cause(failure.observation or observe_stored(failure, []), knowledge)):
        return failure
    failures = [_with_kept_lines_as_clues(one, report) if one is failure else one for one in report.failures]
    try:
        again = diagnose_again(report.model_copy(update={"failures": failures}), position, {}, knowledge)
    except InputError:  # Too little of the log was kept to weigh its answer against another.
        return failure
    renewed = again.failures[position]
    is_ours = renewed.cause is not None and renewed.cause.id in ours
    same = (renewed.cause, renewed.confidence, renewed.remedy) == (failure.cause, failure.confidence, failure.remedy)
    if failure.observation is None and failure.cause and renewed.cause:
        # From the quoted lines alone, the same cause could only come out less sure.
        same = renewed.cause.id == failure.cause.id
    if same or not (was_ours or is_ours):
        return failure
    # All its clues stay, since today's causes may ask for fewer than tomorrow's.
    return renewed.model_copy(update={"observation": failure.observation or renewed.observation})


def _with_kept_lines_as_clues(failure: Failure, report: Report) -> Failure:
    """An observation holds only the lines that the causes of its day asked for."""
    if not (seen := failure.observation):
        return failure
    quoted = observe_stored(failure.model_copy(update={"because": []}), []).clues
    if failure.ranks:  # A line beside the error may be another rank's.
        quoted = [clue if clue.scope == "failure" else clue.model_copy(update={"scope": "run"}) for clue in quoted]
    elsewhere = [*report.notes, *failure.fallout, *(report.quotes if isinstance(report, QuotedReport) else ())]
    elsewhere += [line for other in report.failures if other is not failure for line in other.excerpt]
    quoted += [Clue(text=line.text, file=line.file, line=line.line, scope="run") for line in elsewhere]
    return failure.model_copy(update={"observation": seen.model_copy(update={"clues": seen.clues + quoted})})


def _calls_for_a_team_cause(seen: Observation, knowledge: Knowledge) -> bool:
    """Spares most results a diagnosis."""
    texts = set(accumulate(filter(None, (seen.text, seen.chained, seen.context)), "{} {}".format))
    causes = _of_the_team(knowledge)
    patterns = (symptom.pattern for cause in causes for symptom in knowledge.symptoms_of(cause))
    return any(cause.findings for cause in causes) or any(p.search(text) for p in patterns for text in texts)


@lru_cache(maxsize=1)
def _of_the_team(knowledge: Knowledge) -> list[KnownCause]:
    return [cause for cause in knowledge.causes.values() if cause.team]
