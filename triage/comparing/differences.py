"""Ranks what separates the bad runs from the good ones. One run a side is the smallest case of many."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar, get_args

from triage.comparing.model import Change, Comparison, Kind, NewLine, Parting, Side
from triage.comparing.runs import Printed, Run, Value, Weight, Words
from triage.matching.signatures import Signatures
from triage.reading.hosts import short
from triage.report import Evidence

Runs = Sequence[Run]
Found = TypeVar("Found", Change, NewLine)
# The share of bad runs that have a value or a line must exceed the share of good ones by this much.
_LEAST_SEPARATION = 0.5
# Among tens of runs, one or two stray ones make a smaller lead than this.
_CHANCE = 0.1
# If so many good runs each have a value of their own, it always differs.
_RUNS_THAT_SHOW_NOISE = 3
_NEW_LINES, _NAMES_LISTED = 100, 6


def compare(names: Sequence[str], good: Runs, bad: Runs, notes: list[str], signatures: Signatures) -> Comparison:
    # A folder lies as it is, with both sorts of run. A side that has none of its own sort is taken at the user's word.
    kept_bad = [run for run in bad if run.report.failures] or [run for run in bad if run.went_wrong] or bad
    others = [run for run in good if run not in kept_bad] or good
    kept_good = [run for run in others if not run.report.failures] or others
    for name, given, why in (names[0], good, "they failed"), (names[1], bad, "they show no failure"):
        if left_out := len({*given} - {*kept_good, *kept_bad}):
            notes.append(f"{name}: {left_out} of {len(given)} runs are left out, as {why}.")
    good, bad = kept_good, kept_bad
    if {*good} == {*bad}:
        notes.append(f"Both sides are the same run{'s' * (len(good) > 1)}, so nothing can differ.")
    elif all(run.report.failures for run in good) and not any(run.went_wrong for run in bad):
        notes.append("Only the good side failed: the two may be the wrong way round.")
    if any(run.sampled for run in (*good, *bad)):
        notes.append("Of a large log, only the head, the tail and the lines around anything alarming are compared.")
    return Comparison(
        good=_side(names[0], good),
        bad=_side(names[1], bad),
        changes=_changes(good, bad, signatures),
        new_lines=_new_lines(good, bad),
        parting=_parting(good[0], bad[0]) if len(good) == len(bad) == 1 and bad[0].went_wrong else None,
        notes=notes,
    )


def _side(name: str, runs: Runs) -> Side:
    failures = [run.report.failures[0] for run in runs if run.report.failures]
    titles = Counter(failure.cause.title if failure.cause else failure.title for failure in failures)
    summary = titles.most_common(1)[0][0] if titles else "no failure found"
    if len(runs) == 1:
        report = runs[0].report
        step = f" at step {report.progress.step:,}" if report.progress.step is not None else ""
        name, summary = runs[0].name, summary if report.outcome == "unknown" else f"{report.outcome}{step}: {summary}"
    return Side(name=name, runs=len(runs), failed=len(failures), summary=summary)


def _ranked(found: Sequence[Found], good: Runs, bad: Runs) -> list[Found]:
    """The best separated first. Those that separate about equally well keep their order."""
    scores = [item.bad_runs / len(bad) - item.good_runs / len(good) for item in found]
    best = max(scores, default=0)
    telling = [(item, score) for item, score in zip(found, scores, strict=True) if score >= _LEAST_SEPARATION]
    return [item for item, _ in sorted(telling, key=lambda pair: (best - pair[1]) // _CHANCE)]


def _changes(good: Runs, bad: Runs, signatures: Signatures) -> list[Change]:
    runs = [*bad, *good]
    varying = {name for run in runs for name in run.varying}
    deciding = {name for run in bad for name in run.deciding}
    examples = {name: value for run in runs for name, value in run.values.items() if name not in varying}
    facts = {fact.name for run in runs for fact in run.report.facts}
    found: dict[tuple[str, ...], Change] = {}
    connected = any(value.kind == "network" for run in bad for value in run.values.values())
    for name, example in examples.items():
        announced = name in facts and bool(signatures["of-the-network"].search(name))
        before, after = _stated(name, example, good, announced), _stated(name, example, bad, announced and connected)
        if change := _change(name, example.kind, before, after):
            change.bears_on_cause = example.subject in deciding
            found.setdefault((example.subject, str(change.good).lower(), str(change.bad).lower()), change)
    # The job's own spelling of a setting says more than ours.
    spelled_out = {subject for (subject, *_), change in found.items() if change.name != subject}
    known_first = sorted(found, key=lambda key: key[0] not in facts)
    changes = [found[key] for key in known_first if found[key].name not in spelled_out] + [*_hosts(good, bad)]
    kinds = get_args(Kind)
    changes.sort(key=lambda c: (not c.bears_on_cause, kinds.index(c.kind), None in (c.good, c.bad)))
    return _ranked(changes, good, bad)


def _stated(name: str, example: Value, runs: Runs, silence_counts: bool) -> Counter[str | None]:
    """A silent run may not have got so far. It is known to lack the value if it has most of the same listing."""
    counts: Counter[str | None] = Counter()
    for run in runs:
        if name in run.values:
            counts[run.values[name].text] += 1
        elif silence_counts or (example.listing and example.listing.is_mostly_in(run)):
            counts[None] += 1
    return counts


def _change(name: str, kind: Kind, good: Counter[str | None], bad: Counter[str | None]) -> Change | None:
    if not (good and bad) or len(good) == good.total() >= _RUNS_THAT_SHOW_NOISE:
        return None
    after = [max(bad, key=lambda value: bad[value] / bad.total() - good[value] / good.total())]
    usual = [value for value, _ in good.most_common() if str(value).lower() != str(after[0]).lower()]
    if not usual:
        return None
    if usual[0] is None:
        # What tells is that the bad runs have it at all.
        after = [value for value, _ in bad.most_common() if value is not None]
    shown = _listed([value for value in after if value is not None]) or None
    good_runs, bad_runs = (sum(side[value] for value in after) for side in (good, bad))
    # Also among the runs that state it: the others may differ only in printing less.
    if bad_runs / bad.total() - good_runs / good.total() < _LEAST_SEPARATION:
        return None
    return Change(name=name, good=usual[0], bad=shown, kind=kind, good_runs=good_runs, bad_runs=bad_runs)


def _hosts(good: Runs, bad: Runs) -> Iterator[Change]:
    """The hosts that most set the bad runs apart. If the good logs name none, nothing is known."""
    before, after = (Counter(host for run in runs for host in sorted(run.hosts)) for runs in (good, bad))
    if before and after:
        best = max(after, key=lambda host: after[host] / len(bad) - before[host] / len(good))
        alike = [host for host in after if (before[host], after[host]) == (before[best], after[best])]
        blamed = {short(f.origin.host) for run in bad for f in run.report.failures if f.blames_host and f.origin.host}
        yield Change(
            name="hosts",
            good=_listed([host for host in before if host not in after] or list(before)),
            bad=_listed(sorted(alike, key=lambda host: host not in blamed)),
            kind="host",
            bears_on_cause=not blamed.isdisjoint(alike),
            good_runs=before[best],
            bad_runs=after[best],
        )


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _prints(run: Run, words: Words, weight: Weight) -> bool:
    """An ordinary line with no word of its own is two old ones that ranks wrote across each other."""
    return words in run.printed or (weight < Weight.ALARMING and run.vocabulary.issuperset(words))


def _new_lines(good: Runs, bad: Runs) -> list[NewLine]:
    after: dict[Words, list[Printed]] = {}
    for run in bad:
        for words, printed in run.printed.items():
            if printed.weight >= Weight.ORDINARY:
                after.setdefault(words, []).append(printed)
    found = [
        NewLine(
            **vars(first.line), good_runs=sum(_prints(run, words, first.weight) for run in good), bad_runs=1 + len(rest)
        )
        for words, (first, *rest) in sorted(after.items(), key=lambda item: -item[1][0].weight)
        if 1 + len(rest) >= _LEAST_SEPARATION * len(bad)
    ]
    return _ranked(found, good, bad)[:_NEW_LINES]


def _parting(good: Run, bad: Run) -> Parting | None:
    shared = [
        words for words, printed in bad.printed.items() if words in good.printed and printed.weight > Weight.AFTERMATH
    ]
    if not shared:
        return None
    # Of standard output and standard error, the one that has more in common tells how far the run got.
    file = Counter(bad.printed[words].line.file for words in shared).most_common(1)[0][0]
    last = next(words for words in reversed(shared) if bad.printed[words].line.file == file)

    def next_of_its_own(run: Run, other: Run, at: Evidence) -> Evidence | None:
        own = (line for words, (line, weight, _) in run.printed.items() if not _prints(other, words, weight))
        return next((line for line in own if line.file == at.file and (line.line or 0) > (at.line or 0)), None)

    reached = bad.printed[last].last
    # The error may stand in another file.
    primary = next((printed.line for printed in bad.printed.values() if printed.weight is Weight.PRIMARY), None)
    return Parting(
        shared=reached,
        good=next_of_its_own(good, bad, good.printed[last].line),
        bad=next_of_its_own(bad, good, reached) or (None if primary == reached else primary),
    )
