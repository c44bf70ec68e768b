"""The migrations of the database of reports. One that has been released is never edited: append another."""

from triage.store.database import Migration
from triage.store.migrations import first, maskings, team_masks, titles, votes, work_list

APPLICATION_ID = int.from_bytes(b"trig")
MIGRATIONS: list[Migration] = [
    first.apply,
    maskings.apply,
    votes.apply,
    work_list.apply,
    titles.apply,
    team_masks.apply,
]
