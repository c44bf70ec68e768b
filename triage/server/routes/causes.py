"""The corpus: search, and a page for each cause."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Response

from triage.knowledge import tables
from triage.knowledge.messages import messages_of, plain_conditions
from triage.searching.causes import cause_search_of
from triage.searching.recognising import Recognised
from triage.server import analysis
from triage.server.site import PageNumber, Paging, TheSite
from triage.store import history, namesakes

router = APIRouter()
_PER_PAGE, _GROUPS = 25, 10
# Room for the longest error lines. A whole log belongs on the front page.
_QUERY_CHARS = 2000


def _text(site: TheSite, q: str = "") -> str:
    """Masked before it is cut, since half a secret is no longer recognised as one."""
    return q and site.masked(q)[:_QUERY_CHARS]


Text = Annotated[str, Depends(_text)]


async def _recognised(site: TheSite, text: Text, gpu: str = "") -> Recognised:
    if not text:
        return Recognised()
    with site.lanes.admitted:
        return await site.lanes.call(analysis.recognise_search, text, gpu, site.settings.corpus)


@router.get("/causes")
def search(
    site: TheSite,
    text: Text,
    known: Annotated[Recognised, Depends(_recognised)],
    library: str = "",
    category: str = "",
    gpu: str = "",
    page: PageNumber = 1,
) -> Response:
    cause_search = cause_search_of(site.knowledge)
    found, codes = cause_search.find(text, library, category, gpu, known), tables.look_up(text)
    # Beside a code's own row, a cause that has the number or the word "error" alone is noise.
    hits = [hit for hit in found.hits if hit.complete or not codes]
    paging = Paging(page, _PER_PAGE, len(hits))
    return site.page(
        "causes",
        cause_search=cause_search,
        query={"q": text, "library": library, "category": category, "gpu": gpu},
        codes=codes,
        found=found,
        hits=hits[paging.offset : paging.offset + paging.size],
        paging=paging,
    )


@router.get("/causes/{name}")
def cause_page(site: TheSite, name: str) -> Response:
    knowledge = site.knowledge
    if not (cause := knowledge.cause(name)):
        raise HTTPException(404, "There is no cause of that name. It may have been taken out of the corpus.")
    ids = [cause.id, *cause.aliases]
    with site.connection() as db:
        groups = history.groups_with_cause(db, ids, "count", _GROUPS)
        rows = [(group, history.count_in_all(db, group) - group.count) for group in groups]
        differences = namesakes.differences(db, {group.fingerprint: group.title for group in groups})
        kinds = history.count_groups_with_cause(db, ids)
    return site.page(
        "cause",
        cause=cause,
        described=cause.describe(),
        messages=messages_of(cause, knowledge),
        conditions=plain_conditions(cause),
        rows=rows,
        differences=differences,
        kinds=kinds,
    )
