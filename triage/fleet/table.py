"""A scan's summary for a terminal."""

from __future__ import annotations

from triage.fleet import phrases
from triage.fleet.scanning import Summary
from triage.fleet.work_list import Item
from triage.rendering.terminal import Screen
from triage.rendering.wording import clip, plural
from triage.store.fleet import SuspectHost

_TITLE_CHARS, _ERROR_CHARS, _COMMAND_INDENT = 200, 150, " " * 16
_KINDS_SHOWN, _JOBS_SHOWN = 3, 2


def as_table(summary: Summary, top: int, width: int, colour: bool) -> str:
    screen, work = Screen(width, colour), summary.work
    _heading(screen, summary)

    def section(title: str, rows: int) -> None:
        if rows:
            cut = f" ({top} of {rows:,}; --top shows more)" if rows > top else ""
            screen.lines += ["", *(screen.paint(line, "bold") for line in screen.wrap(title + cut, 0))]

    section("Work list", len(work.items))
    for place, item in enumerate(work.items[:top]):
        screen.lines += [""] if place else []
        _item(screen, item, summary)
    if not summary.first_scan:
        new = [group for group in summary.groups if group.new]
        section("New since the last scan" + ("" if new else ": nothing"), len(new) or 1)
        for group in new[:top]:
            screen.field(f"{group.count:>6,}", [f"{clip(group.title, _TITLE_CHARS)} ({group.example})"])
    section("Suspect hosts", len(summary.suspect_hosts))
    for host in summary.suspect_hosts[:top]:
        screen.text(_suspicion(host), "yellow")
    section("Unfinished: still running, or killed silently", len(work.unfinished))
    for job in work.unfinished[:top]:
        screen.text(" · ".join(filter(None, [phrases.date(job.date), job.name, phrases.left_off(job)])))
    section("Unreadable", len(summary.problems))
    for problem in summary.problems[:top]:
        screen.text(f"{problem['job']}: {problem['problem']}")
    return str(screen)


def _heading(screen: Screen, summary: Summary) -> None:
    work = summary.work
    counts = f"{plural(summary.jobs, 'job')}: {summary.failed:,} failed, {summary.unreadable:,} unreadable"
    counts += f", {summary.empty:,} empty" if summary.empty else ""
    counts += f", {len(work.unfinished):,} unfinished" if work.unfinished else ""
    unchanged = f"{summary.jobs - summary.read:,} unchanged" if summary.read < summary.jobs else ""
    mark, style = ("✗", "red") if summary.failed else ("✓", "green") if summary.jobs else ("?", "yellow")
    screen.heading(mark, counts, style, unchanged)
    if summary.failed:
        screen.text(phrases.total_cost(work, summary.failed))
    if work.items or work.unfinished:
        screen.text(phrases.legend(work), "dim")
    if summary.passed_over:
        screen.text(f"Passed over {plural(summary.passed_over, 'file')} of code, settings or data.", "dim")


def _item(screen: Screen, item: Item, summary: Summary) -> None:
    answer, count = item.answer, len(item.jobs)
    screen.field(f"{count:>6,} {count / summary.failed:>4.0%}", [clip(item.title, _TITLE_CHARS)], "red")
    figures = [f"{phrases.state(item).capitalize()} · {phrases.dates(item)}"]
    figures += [phrases.cost(item)] if summary.work.gpu_hours_jobs else []
    screen.field("", figures, "yellow" if item.still_happens else "")
    if item.has_variants:
        for kind in item.kinds[:_KINDS_SHOWN]:
            state = "" if kind.still_happens in (None, item.still_happens) else f" ({phrases.state(kind)})"
            error = ", ".join(filter(None, [clip(kind.answer.error, _ERROR_CHARS), kind.difference]))
            screen.field(f"{len(kind.jobs):>11,} ×", [error + state], label_style="")
        if others := item.kinds[_KINDS_SHOWN:]:
            jobs = sum(len(kind.jobs) for kind in others)
            screen.field(f"{jobs:>11,} ×", [plural(len(others), "other error")], label_style="")
    elif item.shows_error:
        screen.field("", [clip(answer.error, _ERROR_CHARS)])
    lead = "Fix" if answer.confidence == "known" else "Likely fix" if answer.cause else "Next"
    screen.field("", [f"{lead}{' for the first' * item.has_variants}: {answer.fix}"] if answer.fix else [])
    screen.lines += [_COMMAND_INDENT + screen.paint(line, "cyan") for line in (answer.command or "").splitlines()]
    names = [job.name for kind in item.kinds for job in kind.jobs[:_JOBS_SHOWN]][:_JOBS_SHOWN]
    more = f" and {count - len(names):,} more" if count > len(names) else ""
    key = item.key + " (generic)" * (answer.generic and not item.cause)
    screen.field("", [", ".join(names) + more, " · ".join(filter(None, [answer.action, answer.category, key]))], "dim")


def _suspicion(host: SuspectHost) -> str:
    began = f"{host.host}: {host.failures:,} hardware or network failures began here"
    if host.stands_out:
        return f"{began}, in {plural(host.jobs, 'job')}; chance would give it {host.expected:.2f}."
    return f"{began}; too few logs name their hosts to compare it with others."
