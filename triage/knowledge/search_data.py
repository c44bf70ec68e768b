"""Builds what the search needs beyond the index: the built-in causes' examples in brief, and the words people use."""

from __future__ import annotations

from typing import Any

from triage.knowledge.base import Knowledge
from triage.knowledge.loading import Folder, read_data_files
from triage.knowledge.messages import from_examples


def search_data(built_in: Folder, index: dict[str, Any]) -> dict[str, Any]:
    knowledge, causes = Knowledge(index), built_in.causes
    return {
        "messages": {cause.id: from_examples(cause, knowledge) for cause in causes.values()},
        "example_counts": {cause.id: len(cause.examples) for cause in causes.values()},
        # A folder's name, such as `hangs`, is often the word that its causes have no need to say.
        "topics": {cause.id: path.parent.name for path, cause in causes.items()},
        **read_data_files("reference/search"),
    }
