"""Builds the index, the code tables, the search's data and the classifier from signatures/ and corpus/."""

from __future__ import annotations

from pathlib import Path

from triage.errors import InputError
from triage.knowledge import loading, prebuilt
from triage.knowledge.base import Knowledge
from triage.knowledge.search_data import search_data


def build_all(into: Path, train: bool) -> str:
    digest, built_in = prebuilt.sources_digest(), loading.read_built_in()
    index = loading.index_of(built_in)
    prebuilt.write(into / "index.json", index, digest)
    prebuilt.write(into / "tables.json", loading.read_data_files("tables"), digest)
    prebuilt.write(into / "search.json", search_data(built_in, index), digest)
    summary = f"Indexed {len(built_in.causes)} causes."
    if not train:
        return summary
    try:
        from triage.authoring import training
    except ImportError:
        raise InputError("training needs the 'train' extra: pip install '.[train]'") from None
    prebuilt.write(into / "classifier.json", training.fit(training.samples(built_in, Knowledge(index))), digest)
    return f"{summary} Trained the classifier."
