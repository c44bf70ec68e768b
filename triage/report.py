"""The report: what `triage.analyze` returns, and what `triage --json` prints. docs/report.md describes it."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Category = Literal[
    "gpu-memory",
    "host-resources",
    "gpu-compatibility",
    "version-mismatch",
    "installation",
    "tensor-input",
    "device-placement",
    "collective-mismatch",
    "network",
    "hardware",
    "configuration",
    "library-bug",
    "application",
    "interrupted",
]
Action = Literal["fix", "retry", "exclude-node", "investigate"]
Confidence = Literal["known", "likely", "open"]
Outcome = Literal["finished", "crashed", "stopped", "unfinished", "unknown"]
# How far from an error a piece of evidence stands, the nearest first.
Scope = Literal["message", "failure", "process", "run"]


class _Model(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Fact(_Model):
    name: str
    value: str
    file: str | None = None
    line: int | None = None
    implied_by: str | None = None


class Evidence(_Model):
    text: str
    file: str | None = None
    line: int | None = None


class Frame(_Model):
    file: str
    line: int | None = None
    function: str = ""
    user: bool = False
    source: str | None = Field(default=None, description="Its line of code, for the last frames and your own last")

    @property
    def place(self) -> str:
        """As a sentence names it: `train.py:57 (main)`."""
        function = f" ({self.function})" if self.function.strip("<>") not in ("", "module") else ""
        return f"{self.name}{f':{self.line}' if self.line else ''}{function}"

    @property
    def name(self) -> str:
        """The file's name, without its folders."""
        return self.file.replace("\\", "/").rpartition("/")[2]


class Origin(_Model):
    rank: int | None = None
    host: str | None = None
    why: str = ""


class Fallout(Evidence):
    count: int = 1
    ranks: str = Field(default="", description="As ranges: 0-3, 7")
    time: str | None = None


class Cause(_Model):
    id: str
    title: str
    category: Category
    explanation: str = ""
    sources: list[str] = []
    verified: str | None = None
    probability: float | None = Field(
        default=None, description="Only in stored reports, on a cause that the error merely resembled"
    )


class Step(_Model):
    text: str
    command: str | None = None
    kind: Literal["fix", "check"] = "fix"
    quote: str | None = Field(default=None, description="The log's own words, where the step passes them on")


class Question(_Model):
    fact: str
    text: str


class Considered(_Model):
    id: str
    verdict: Literal["chosen", "possible", "ruled out"]
    why: str
    tied: bool = Field(default=False, description="The corpus gives no reason to put it after the chosen cause")


class ExcerptLine(Evidence):
    role: Literal["primary", "trace", "fallout", "context"] = "context"


class ChainLink(Evidence):
    """An error on the way from the primary one to the job's ending."""

    rule: str
    why: str = Field(description="How it follows from the error before it")
    sure: bool = True


class Progress(_Model):
    step: int | None = None
    total: int | None = None


class Period(_Model):
    """The first and last time of the last run: in ISO 8601, or as the log writes them if it names no year."""

    first: str
    last: str
    reaches_end: bool = Field(default=False, description="The last time is that of the ending, or of the last step")
    seconds: float | None = Field(default=None, description="Between the two, if they cover the run from start to end")


class Clue(Evidence):
    scope: Scope = "run"


class Observation(_Model):
    """All that a diagnosis reads of one failure, beside its frames and the facts. Its fields may change."""

    # The primary error, then the errors that are chained to it or printed around it.
    text: str
    chained: str = ""
    context: str = ""
    exception: str | None = None
    from_gpu: bool = False
    # An exception that states its own reason, so that the errors around it are weak evidence.
    self_contained: bool = False
    findings: list[str] = []
    values: dict[str, str] = {}
    evidence: list[Evidence] = []
    # Other lines of the run that some cause asked for.
    clues: list[Clue] = []
    sure: bool = True
    host_stands_out: bool = False


class Failure(_Model):
    title: str
    fingerprint: str
    generic: bool = False
    count: int = 1
    ranks: str = Field(default="", description="The ranks that failed this way, as ranges")
    time: str | None = Field(default=None, description="Of the primary error, as the log writes it")
    primary: Evidence
    frames: list[Frame] = Field(default=[], description="Outermost first")
    origin: Origin
    chain: list[ChainLink] = Field(default=[], description="From the primary error to the job's ending")
    doubt: str | None = Field(default=None, description="Why this may not be what began the failure")
    fallout: list[Fallout] = []
    category: Category | None = None
    category_probability: float | None = Field(default=None, description="Set when the classifier chose the category")
    confidence: Confidence = "open"
    cause: Cause | None = None
    values: dict[str, str] = Field(default={}, description="What filled the gaps in the cause's sentences")
    general_check: str | None = Field(default=None, description="With no cause: which general check ends the remedy")
    symptom: str | None = Field(default=None, description="What the log shows, in a few words")
    circumstances: list[str] = Field(default=[], description="When and where it failed, where that narrows the search")
    because: list[Evidence] = []
    alternatives: list[Cause] = []
    remedy: list[Step] = []
    questions: list[Question] = Field(default=[], description="Missing facts that would settle the cause")
    action: Action = "investigate"
    blames_host: bool = Field(default=False, description="Only one host's ranks failed, in a way that a host can cause")
    proves_hardware: bool = Field(default=False, description="An Xid or an ECC error shows that the host is at fault")
    signature: list[str] = Field(default=[], description="What the fingerprint is a hash of")
    considered: list[Considered] = []
    excerpt: list[ExcerptLine] = []
    observation: Observation | None = None


class Note(Evidence):
    why: str


class DigestLine(Evidence):
    priority: int = Field(description="0 for the line that tells most")
    count: int = Field(default=1, description="Of the lines like it")
    ranks: str = ""


class Digest(_Model):
    """The log, condensed for the brief."""

    lines: list[DigestLine] = []
    last_step: Evidence | None = None
    first_errors: list[Fallout] = Field(default=[], description="The ranks, by the first error of each")
    last_words: list[Fallout] = Field(default=[], description="What the ranks printed last before any error")
    files: int = 0
    length: int = Field(default=0, description="Of all files, in lines")


class Opinion(_Model):
    """A language model's reply to the brief. Nothing has verified it, and nothing else in the report rests on it."""

    model: str
    text: str


class Report(_Model):
    schema_version: int = Field(default=1, alias="schema")
    status: Literal["failed", "ok"]
    outcome: Outcome = "unknown"
    progress: Progress = Progress()
    period: Period | None = None
    ending: Evidence | None = Field(default=None, description="The line that shows the outcome")
    environment: dict[str, str] = {}
    failures: list[Failure] = []
    notes: list[Note] = []
    facts: list[Fact] = Field(default=[], description="The environment again, with the line that states each fact")
    hosts: list[str] = Field(default=[], description="The hosts that the log names")
    digest: Digest | None = Field(default=None, description="Only where a brief was asked for, and on the page")
    opinion: Opinion | None = Field(default=None, description="Only with --ask")

    # Rendering reads this module, so it is imported late.
    def to_text(self, *, width: int = 100, verbose: bool = False) -> str:
        """As `triage` prints it, without colour."""
        from triage.rendering import terminal

        return terminal.render(self, width=width, verbose=verbose)

    def to_markdown(self) -> str:
        from triage.rendering import markdown

        return markdown.render(self)

    def to_brief(self) -> str:
        """For a language model. Of the log it holds only the excerpt, unless `analyze` was given `digest=True`."""
        from triage.rendering import brief

        return brief.render(self)

    def __str__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.to_text())
