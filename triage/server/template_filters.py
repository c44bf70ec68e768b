"""The page's own wording: the filters that its templates use."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from os.path import commonprefix
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape

from triage.rendering import wording
from triage.report import Failure
from triage.server.note_text import as_typed
from triage.store.history import Group
from triage.store.reports import DAY

_CLOCK_SKEW_SECONDS, _RECENT_SECONDS = 60, 14 * DAY
_ACTIONS = {
    "fix": "Fix before restarting",
    "retry": "A restart may be enough",
    "exclude-node": "Restart without this node",
    "investigate": "Investigate before restarting",
}


def prose(text: str) -> Markup:
    """Escapes a sentence, and sets its `code spans` as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup("").join(Markup("<code>%s</code>") % part if i % 2 else part for i, part in enumerate(parts))


def headline(failure: Failure) -> str:
    if failure.cause is None:
        return wording.title(failure)
    return failure.cause.title if failure.confidence == "known" else f"Likely: {failure.cause.title}"


def clip_start(path: str, most: int) -> str:
    return path if len(path) <= most else f"…{path[1 - most :]}"


def clip_name(name: str, most: int, among: Iterable[str] = ()) -> str:
    """Keeps a name's end. Where another `among` those shown ends alike, it also keeps the place where they part."""
    if len(name) <= most:
        return name
    backwards = name[::-1]
    alike = [len(commonprefix([backwards, other[::-1]])) for other in among if other != name]
    partings = [len(name) - shared for shared in alike if shared >= most - 1]
    if not partings:
        return clip_start(name, most)
    half = (most - 2) // 2
    # A little past the place, since a number there may go on.
    end = max(half, max(partings) + half // 4)
    return f"{clip_start(name[:end], half + 1)}…{name[-half:]}"


def link_name(link: str) -> str:
    """Short enough for a narrow column, and keeps the part that tells two links apart."""
    address = link.partition("://")[2].removeprefix("www.").partition("#")[0].rstrip("/")
    if found := re.fullmatch(r"github\.com/[^/]+/([^/]+)/(?:issues|pull|discussions)/(\d+)", address):
        return f"{found[1]} #{found[2]}"
    if found := re.fullmatch(r"github\.com/[^/]+/([^/]+)/blob/.*/([^/]+)", address):
        return f"{found[1]}: {found[2]}"
    host, *path = address.split("/")
    return f"{host}: {path[-1].removesuffix('.html')}" if path else host


def day(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return f"{moment.day} {moment:%b}" + ("" if moment.year == datetime.now(UTC).year else f" {moment.year}")


def when(seconds: float) -> Markup:
    age, moment = time.time() - seconds, datetime.fromtimestamp(seconds, UTC)
    units = [(name, size) for name, size in (("day", DAY), ("hour", 3600), ("minute", 60)) if age >= size]
    said = f"{wording.plural(int(age // units[0][1]), units[0][0])} ago" if units else "just now"
    shown = said if -_CLOCK_SKEW_SECONDS < age < _RECENT_SECONDS else day(seconds)
    return Markup('<time datetime="%s" title="%s">%s</time>') % (moment.isoformat(), f"{moment:%F %R} UTC", shown)


def seen(group: Group) -> str:
    """As in "Seen 14 times since March, last on node07"."""
    if group.count == 1:
        return "First time this symptom is seen" if group.generic else "First time this is seen"
    first, now = datetime.fromtimestamp(group.first_seen, UTC), datetime.now(UTC)
    if first.date() == now.date():
        since = "today"
    elif (first.year, first.month) == (now.year, now.month):
        since = f"since {first.day} {first:%B}"
    else:
        since = f"since {first:%B}" + ("" if first.year == now.year else f" {first.year}")
    last = f", last on {group.host}" if group.host else ""
    return f"{'Same symptom seen' if group.generic else 'Seen'} {group.count:,} times {since}{last}"


FILTERS: dict[str, Callable[..., Any]] = {
    "prose": prose,
    "as_typed": as_typed,
    "headline": headline,
    "clip_start": clip_start,
    "clip_name": clip_name,
    "host_path": lambda host: f"/hosts/{quote(host, safe='')}",
    "link_name": link_name,
    "day": day,
    "when": when,
    "seen": seen,
    "plural": wording.plural,
    "clip": wording.clip,
    "number": "{:,}".format,
    "words": lambda name: name.replace("-", " ").replace("_", " ").replace("gpu", "GPU"),
    "action": _ACTIONS.get,
}
