"""How the last run ended, where no error ended it: finished, in mid-work, or who can tell."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from triage.causality import progress
from triage.causality.activity import within
from triage.causality.history import History
from triage.causality.progress import Counter, Counts
from triage.reading.lines import Line
from triage.report import Outcome, Progress

# A program's closing words stand among its last lines.
_CLOSING_LINES = 15


class Finish(NamedTuple):
    line: Line
    # False for words such as "Done", which a script prints whatever became of the job.
    sure: bool


class Ending:
    def __init__(self, logs: Sequence[History]) -> None:
        self._logs = logs
        self._counters = {log.file: progress.counters_of(log) for log in logs}
        counters = [counter for own in self._counters.values() for counter in own]
        main = progress.main_counter([counter for counter in counters if counter.counts >= Counts.STEPS])
        epochs = (counter for counter in counters if counter.counts is Counts.EPOCHS)
        last_epoch = max(epochs, key=lambda counter: (counter.total is not None, counter.position), default=None)
        self._main, self._epochs = self._with_plan(main, "planned-steps"), self._with_plan(last_epoch, "planned-epochs")

    def _with_plan(self, counter: Counter | None, phrase: str) -> Counter | None:
        if counter is None or counter.total is not None:
            return counter
        total = progress.planned(phrase, self._logs)
        return counter._replace(total=total) if total and total >= counter.step else counter

    @property
    def progress(self) -> Progress:
        main, epochs = self._main, self._epochs
        if main is None:
            return Progress()
        if not (main.total and epochs and self._logs[0].signatures["bar-of-an-epoch"].search(main.label)):
            return Progress(step=main.step, total=main.total)
        # The counter starts again with each epoch. Lightning numbers those from 0, MMEngine from 1.
        done = epochs.step - (epochs.first_step == 1 and epochs.first_position < epochs.position)
        return Progress(step=done * main.total + main.step, total=epochs.total and epochs.total * main.total)

    @property
    def steps_run(self) -> int | None:
        """A resumed run's progress bar jumps from zero to its first step, so that counts for nothing."""
        main = self._main
        if main is None or main.counts is not Counts.TRAINING_STEPS or main.complete:
            return None
        log = next(log for log in self._logs if log.file == main.line.file)
        resumed = main.seconds is not None and any(other.saying("resumes") for other in self._logs)
        return None if resumed or main.first_position < log.start else max(0, main.step - main.first_step)

    def without_failure(self, running: bool) -> tuple[Outcome, Line | None]:
        if finish := self._finish_of_the_whole() if running else self.finish:
            return "finished", finish.line
        if short := next(
            (c for c in (self._main, self._epochs) if c and not c.complete and (c.total or c.step != c.first_step)),
            None,
        ):
            return "unfinished", short.line
        at_work = next(filter(None, map(self._last_work, self._logs)), None)
        if at_work or self._main and not self._main.complete:
            return "unfinished", at_work or (self._main.line if self._main else None)
        # A job that states its plan and shows no step of it has not finished either.
        return "unfinished" if progress.planned("planned-steps", self._logs) else "unknown", None

    @cached_property
    def finish(self) -> Finish | None:
        if any(self._open_bar(log) for log in self._logs):
            return None
        for log in self._logs:
            if said := self._after_the_work(log, log.finishes):
                return Finish(said, sure=True)
        if last := self._ran_out():
            return Finish(last.line, sure=True)
        if self._main and self._main.total and not self._main.complete:
            return None
        for log in self._logs:
            if said := self._after_the_work(log, sorted(self._clean_exits(log) + self._closing_words(log))):
                return Finish(said, sure=False)
        return None

    def _finish_of_the_whole(self) -> Finish | None:
        """Where more may come, the last words are no finish just because they are the last."""
        if not self.finish:
            return None
        for log in self._logs:
            whole = [at for at in log.finishes if not log.signatures["stage-done"].search(log.lines[at].text)]
            if said := self._after_the_work(log, whole):
                return Finish(said, sure=True)
        if last := self._ran_out():
            return Finish(last.line, sure=True)
        if any(counter and counter.total and not counter.complete for counter in (self._main, self._epochs)):
            return None
        for log in self._logs:
            phrases = [log.signatures[name] for name in ("job-done", "bare-done")]
            words = [at for at in self._closing_words(log) if any(p.search(log.lines[at].text) for p in phrases)]
            if said := self._after_the_work(log, sorted(self._clean_exits(log) + words)):
                return Finish(said, sure=False)
        return None

    def _clean_exits(self, log: History) -> list[int]:
        warned = [event.end for event in log.events if log.signatures["clean-exit"].search(event.message[0])]
        return warned + log.saying("clean-exit")

    def _ran_out(self) -> Counter | None:
        """A counter that starts again with each epoch is complete many times, so the epochs have the last word."""
        main, epochs = self._main, self._epochs
        if main is None:
            return epochs if epochs and epochs.complete else None
        if epochs is None or epochs.total is None:
            restarts = self._logs[0].signatures["epoch-counter"].search(main.label)
            return main if main.complete and not restarts else None
        return (
            main
            if epochs.complete and (main.complete or main.counts is Counts.STEPS and epochs.position > main.position)
            else None
        )

    def _open_bar(self, log: History) -> Counter | None:
        """The file ends with a bar that is not full."""
        bars = (counter for counter in self._counters[log.file] if counter.seconds is not None)
        return next((bar for bar in bars if not bar.complete and bar.position + 1 == log.end), None)

    def _after_the_work(self, log: History, indexes: list[int]) -> Line | None:
        if not indexes or indexes[-1] < log.start:
            return None
        main = self._main
        if main and main.line.file == log.file and main.position > indexes[-1] and not main.complete:
            return None
        return log.lines[indexes[-1]]

    def _closing_words(self, log: History) -> list[int]:
        """Not those that come after every step or epoch."""
        last = [i for i in log.ordinary[-_CLOSING_LINES:] if log.signatures["closing-words"].search(log.lines[i].text)]
        firsts = {index: max(log.shapes[log.shape_at(index)][0], log.start) for index in last}
        recurs = {index for index, first in firsts.items() if not log.named_work.isdisjoint(range(first, index))}
        return [index for index in last if index not in recurs and not within(log.work, index - 1, index + 1)]

    def _last_work(self, log: History) -> Line | None:
        if bar := self._open_bar(log):
            return bar.line
        last = log.ordinary[-_CLOSING_LINES:]
        at_work = [index for index in last if index in log.named_work and index >= log.start]
        recurs = last and log.work[-1:] == last[-1:] and log.amounts_to_work(within(log.work, log.start, log.end))
        return log.lines[last[-1]] if recurs else log.lines[at_work[-1]] if len(at_work) > 1 else None
