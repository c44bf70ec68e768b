"""Frames in the form that signatures and causes match."""

from __future__ import annotations

from collections.abc import Sequence

from triage.report import Frame


def calls_of(frames: Sequence[Frame]) -> list[str]:
    """`path:function`, with forward slashes."""
    return [f"{frame.file}:{frame.function}".replace("\\", "/") for frame in frames]
