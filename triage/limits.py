"""Every limit on input. docs/input.md states them for users."""

KB = 1 << 10
MB = 1 << 20

LINE_CHARS = 16 * KB
STACKED_PREFIXES = 16
FILES_PER_JOB = 200_000
ARCHIVE_NESTING = 4
# An archive is cut off once it has expanded this many times over and has given either so many bytes or so many lines.
EXPANSION_RATIO = 200
EXPANDED_BYTES = 1024 * MB
EXPANDED_LINES = 10_000_000
DOCUMENT_BYTES = 128 * MB
# A log service's export is sorted in memory.
EXPORT_BYTES = 128 * MB
EXPORT_ENTRIES = 1_000_000
EXPORT_WRITERS = 20_000
FAILURES_KEPT = 20
FRAMES_KEPT = 200
# On one side of `triage diff`.
COMPARED_RUNS = 2000
# Of `--format brief`, whatever the log.
BRIEF_CHARS = 16_000

# A file up to this size is parsed whole; a larger one is scanned, and parsed around what the scan finds.
WHOLE_FILE_BYTES = 512 * KB
WHOLE_FILE_LINES = 20_000
# Past this many lines in one job, files with the same alarming lines count as copies, whatever else they hold.
ALIKE_JOB_LINES = 10_000
# Past this many, small files are scanned too, and files with the same sorts of alarming lines count as copies.
WHOLE_JOB_LINES = 100_000
# Past this many, further files that are no copies are skipped.
PARSED_LINES = 300_000
# The scan keeps this many of the first distinct error lines, and as many of the latest.
DISTINCT_LINES = 400
# Of the stretches in which tracebacks interleave, it keeps the latest so many bytes, once compressed.
TRAIL_BYTES = 32 * MB

DUMP_OPCODES = 10_000_000
# Only the latest collectives of a flight-recorder dump are compared.
DUMP_ENTRIES = 512


class OverLimit(ValueError):
    """A file is left unread because of one of these."""
