"""Phrases that every rendering of a report shares."""

from __future__ import annotations

from collections.abc import Sequence

from triage.report import Evidence, Failure, Frame, Report

CAUSE_LABELS = {"known": "Cause", "likely": "Likely cause", "open": "Cause"}
_PARTS_OF_A_LINE = {"condition", "holder", "indexed", "divisor"}
_HEADLINE_CHARS = 100
# A title that begins with so much of the error is a piece of it.
_TELLING_CHARS = 30
_STOPS = {
    "slurm-time-limit": "by the time limit",
    "pbs-lsf-time-limit": "by the time limit",
    "slurm-preempted": "by preemption",
    "keyboard-interrupt": "with Ctrl-C",
}
_SHOWN_FACTS = (
    *("gpu", "compute_capability", "driver", "cuda", "torch", "transformer_engine", "nccl", "cudnn", "flash_attn"),
    *("deepspeed", "vllm", "jax", "tensorflow", "ngc", "python", "world_size", "fp8", "phase"),
    *("framework", "micro_batch_size", "sequence_length", "tensor_parallel", "pipeline_parallel", "nccl_network"),
)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def title(failure: Failure) -> str:
    """A cause names the failure only once it is known. An error too long for a headline is described, not clipped."""
    if failure.cause and failure.confidence == "known":
        return failure.cause.title
    first_line, _, rest = failure.primary.text.partition("\n")
    whole = len(first_line) <= _HEADLINE_CHARS and not (rest[:1].islower() and first_line[-1:].isalpha())
    if whole or is_stall(failure) or not first_line.startswith(failure.title[:_TELLING_CHARS]):
        return failure.title
    exception = failure.observation and failure.observation.exception
    what = exception.rpartition(".")[2] if exception else "An error"
    where = next((frame.function for frame in reversed(failure.frames) if frame.function[:1].isalpha()), None)
    unnamed = f"{what} in {where}" if where else what if exception else "An error with no traceback"
    return failure.symptom or (f"Likely: {failure.cause.title}" if failure.cause else unnamed)


def source_lines(failure: Failure) -> list[str]:
    """The user's own failing line, and a library's where it is an assert or the answer speaks of it."""
    if failure.category == "interrupted":
        return []
    own = next((frame for frame in reversed(failure.frames) if frame.user), None)
    asserted = failure.primary.text.startswith("AssertionError")
    bare = asserted or ":" not in failure.primary.text or not _PARTS_OF_A_LINE.isdisjoint(failure.values)
    inner = [frame for frame in failure.frames if frame.source and frame.function != "__getattr__"][-1:] * bare
    lines = [own.source] if own else []
    lines += [f"{frame.source}  # {frame.name}:{frame.line}" for frame in inner if frame is not own]
    # A `raise` only repeats the message.
    return [line for line in lines if line and not line.startswith("raise ")]


def distinct(failures: Sequence[Failure]) -> list[Failure]:
    """Without those whose cause and fix an earlier one has given in the same words."""
    said: dict[object, Failure] = {}
    for number, failure in enumerate(failures):
        said.setdefault((failure.cause.explanation, failure.remedy[0].text) if failure.cause else number, failure)
    return list(said.values())


def place(evidence: Evidence) -> str:
    return f"{evidence.file}:{evidence.line}" if evidence.line else evidence.file or ""


def cited(evidence: Evidence, beside: Evidence) -> str:
    """The text with its line. The file is named only if it is not the one `beside` is in."""
    where = f"line {evidence.line}" if evidence.line and evidence.file == beside.file else place(evidence)
    return f"{evidence.text} ({where})" if where else evidence.text


def frame_name(frame: Frame) -> str:
    return f"{frame.name}{f':{frame.line}' if frame.line else ''} {frame.function}".strip()


def call_path(failure: Failure) -> str:
    """The innermost library calls, back to the user's own last frame."""
    own = next((index for index in range(len(failure.frames) - 1, -1, -1) if failure.frames[index].user), None)
    inner = failure.frames[0 if own is None else own + 1 :]
    names = [name for name in dict.fromkeys(frame.function for frame in reversed(inner)) if name[:1] not in ("", "_")]
    return " ← ".join(names[:3] + ([] if own is None else [f"your code: {frame_name(failure.frames[own])}"]))


def origin(failure: Failure) -> str:
    """Where it began, and what followed. Empty where there is nothing to say."""
    began, sentences = failure.origin, []
    host = f" ({began.host})" if began.host else ""
    if began.rank is not None:
        # A failure that is on no line is stated by the same words as its origin.
        why = f": {began.why}" if failure.primary.line else ""
        sentences.append(f"Began on rank {began.rank}{host}{why}.")
    elif began.host:
        sentences.append(f"On {began.host}{'; ' if began.why else ''}{began.why}.")
    elif began.why:
        sentences.append(f"{began.why[:1].upper()}{began.why[1:]}.")
    if count := sum(entry.count for entry in failure.fallout):
        sentences.append(f"{plural(count, 'other error')} {'is' if count == 1 else 'are'} fallout.")
    if failure.doubt:
        sentences.append(f"Not certain: {failure.doubt}.")
    return " ".join(sentences)


def is_stall(failure: Failure) -> bool:
    """Silence or a dump of stacks shows it, and no error."""
    return failure.observation is not None and "stalled" in failure.observation.findings


def outcome(report: Report) -> str:
    """How the job ended, and how far it had got."""
    step, total = report.progress.step, report.progress.total
    when = "after" if step == total else "at"
    at = "" if step is None else f" {when} step {step:,}{f' of {total:,}' if total else ''}"
    first = report.failures[0] if report.failures else None
    if report.outcome == "finished":
        done = total if total and step is not None and total - step <= 1 else step
        return "Finished" + (f" after {plural(done, 'step')}" if done else "") + (", but failed" if first else "")
    if report.outcome == "unfinished":
        return f"Ends{at or ' in mid-work'} with no error: still running, or killed without a word"
    if first and is_stall(first):
        return (f"Hung{at}" if at else "The job hung") + (", and was stopped" if report.outcome == "stopped" else "")
    if report.outcome == "stopped":
        stop = next(
            (failure.cause.id for failure in report.failures if failure.cause and failure.cause.id in _STOPS), ""
        )
        return f"Stopped {_STOPS.get(stop, 'from outside')}{at}"
    if report.outcome == "crashed":
        return f"Failed{at}" if at else "The job failed"
    return "" if first else "No failure found, and no sign of how the job ended"


def what_to_check(report: Report) -> str:
    """For a report with no failure. Empty if the job finished."""
    if report.outcome == "finished":
        return ""
    return (
        "Ask the scheduler whether it still runs (`triage --job ID` on Slurm). If it does not, add the job's other logs"
        " (its .err file, the other ranks') and the node's `dmesg -T`: a kill for want of memory leaves no line here."
    )


def chain(failure: Failure) -> list[tuple[str, Evidence]]:
    """From the primary error to the ending: each error, and how it follows from the one before."""
    links = [(f"{link.rule}{'' if link.sure else ' (not certain)'}: {link.why}", link) for link in failure.chain]
    first = failure.primary.model_copy(update={"text": failure.primary.text.partition("\n")[0]})
    return [("it began here" if links else "nothing earlier led to this error, and it is the ending", first), *links]


def open_cause(failure: Failure) -> str:
    if failure.category is None:
        return "Not known."
    odds = f" (probability {failure.category_probability:.0%})" if failure.category_probability else ""
    return f"Not known. The likeliest category is {failure.category}{odds}."


def environment(facts: dict[str, str]) -> list[tuple[str, str]]:
    return [(name.replace("_", " "), facts[name]) for name in _SHOWN_FACTS if name in facts]
