"""Tells logs from the rest of a tree. Stricter than for one job, since here each stray file would be a job."""

from __future__ import annotations

import codecs
import io
import re

from triage.errors import InputError
from triage.limits import KB
from triage.matching.signatures import Signatures
from triage.reading.archives import Unpacker
from triage.reading.decoding import NotText, chunks
from triage.reading.exports.forms import form_of
from triage.reading.exports.model import Unreadable, Unrecognised
from triage.reading.sources import entries, is_table, may_be_log

_TABLE_SAMPLE_BYTES = 256 * KB
_PACKED = r"(?:\.(?:gz|zst|xz|bz2))?$"
_LEFT_ALONE = re.compile(r"\..*|__pycache__|(?:site|dist)-packages|node_modules|venv|conda-meta|.*\.(?:egg|dist)-info")
_SURELY_LOG = re.compile(rf"\.(?:log(?:\.\d+)?|(?:std)?(?:out|err)|output|[oe]\d+){_PACKED}")
# Beside each run's output, W&B keeps the logs of its own client.
_TRACKERS_OWN = re.compile(r"(?:^|/)wandb/(?:.*/)?debug[-\w.]*\.log$")
_SOURCE_OR_DATA = re.compile(
    r"\.(?:ipynb|xml|lock|patch|diff|in|args|conf|sig|pbs|lsf|sc|bash|cmake|mk|j2|jinja|js|ts|css|rs|go|java|pyx|pyi|tex"
    r"|a|la|so(?:\.\d+)+|tsv|idx|h5|hdf5|onnx|model|msgpack|tfrecord|db|sqlite|nsys-rep|pdf|svg|gif|mp4|wav)$"
    r"|\.(?:py|sh|cu|cpp|ya?ml)\.(?:orig|rej|patched|bak|old|new)$"
    r"|^(?:licen[cs]e|notice|readme|codeowners|dockerfile|makefile|cmakelists|requirements|version|vocab|merges"
    r"|latest_checkpointed_iteration)(?![a-z])|^latest$",
    re.IGNORECASE,
)
# Most of these are settings, results or data sets.
_SELDOM_LOG = re.compile(
    rf"\.(?:(?:nd)?jsonl?|pkl|pickle|tar|tgz|zip){_PACKED}"
    r"|(?<![a-z])(?:env|environment|args|config|patch)(?![a-z])|^(?:ldd|modules|nodes|hosts|hostfile|nodefile)\b"
    r"|^progress\.txt$"
)
_SAYS_LOG = re.compile(r"(?<![a-z])(?:logs?|std(?:out|err)|error|output|trace_(?:rank_)?\d+)(?![a-z])")
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ARCHIVE = re.compile(r"\.(?:gz|zst|xz|bz2|tar|tgz|zip)$")


def is_left_alone(name: str) -> bool:
    """Hidden files and folders, and installed packages."""
    return bool(_LEFT_ALONE.fullmatch(name))


def lies_apart(path: str) -> bool:
    return any(map(is_left_alone, path.split("/")))


def unpacked(name: str) -> str:
    """Compressing a table or weights does not make a log of them."""
    return re.sub(_PACKED, "", name, count=1)


def named_like_log(path: str) -> bool:
    name = path.rpartition("/")[2]
    if not name or lies_apart(path) or not may_be_log(unpacked(name)) or _TRACKERS_OWN.search(path):
        return False
    if _SURELY_LOG.search(name):
        return True
    return not _SOURCE_OR_DATA.search(name) and bool(_SAYS_LOG.search(name) or not _SELDOM_LOG.search(name))


def is_export(path: str, signatures: Signatures) -> bool:
    """Whether a table holds a log service's export. One that cannot be opened is taken for metrics, as most are."""
    if not is_table(unpacked(path)):
        return False
    try:
        with next(entries(path)).open() as stream:
            sample = io.BytesIO(stream.read(_TABLE_SAMPLE_BYTES))
        _, text = next(Unpacker(_ignore, _ignore, _ignore).members(path, sample))
        start = next(chunks(text), b"")
        return form_of(path, start, signatures) is not None
    except (OSError, InputError, StopIteration, NotText, Unreadable, Unrecognised):
        return False


def _ignore(*_: object) -> None:
    """That a sample is cut off is no news."""


def is_program_or_data(path: str) -> bool:
    """Looks at the start of a file whose name does not tell. One that cannot be opened is left for the scan to name."""
    name = path.rpartition("/")[2]
    if _SURELY_LOG.search(name) or _SAYS_LOG.search(name) or _ARCHIVE.search(name):
        return False
    try:
        with next(entries(path)).open() as stream:
            start = stream.read(KB)
    except (OSError, InputError, StopIteration):
        return False
    is_script = "." not in name and start.startswith(b"#!")
    return is_script or (b"\0" in start.strip(b"\0") and not start.startswith(_UTF_16))
