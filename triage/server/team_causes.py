"""The causes that the server answers with: the built-in ones, and a team's folders as they are now."""

from __future__ import annotations

import logging
from pathlib import Path

from triage import InputError
from triage.engine import Knowledge, load_knowledge

Corpus = tuple[Path, ...] | None
_last_good: dict[Corpus, Knowledge] = {}
_mistakes_logged: set[str] = set()


def knowledge(corpus: Corpus) -> Knowledge:
    """A team's folder is read again when it changes. While a file in it has a mistake, the last good state serves."""
    try:
        _last_good[corpus] = load_knowledge(corpus)
    except InputError as error:
        if str(error) not in _mistakes_logged:
            _mistakes_logged.add(str(error))
            logging.getLogger("triage").warning("triage: %s", error)
    return _last_good.get(corpus) or load_knowledge([])
