"""A condition on one value: true or false, a range of versions or numbers, or a pattern."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator

from triage.matching.validation import check_regex
from triage.parsing.versions import check_range, in_range, is_range


def check_condition(condition: str | bool) -> str | bool:
    if isinstance(condition, bool):
        return condition
    if re.fullmatch(r"\d[\d.]*", condition):
        raise ValueError(f'a number needs a relation, as in "=={condition}"')
    return (check_range if condition.startswith(("<", ">", "=", "!=")) else check_regex)(condition)


Conditions = dict[str, Annotated[str | bool, AfterValidator(check_condition)]]
Ranges = dict[str, Annotated[str, AfterValidator(check_range)]]


def holds(condition: str | bool, value: str | None) -> bool | None:
    """None if the value is missing, too coarse to tell, or no answer to a yes-or-no condition."""
    if value is None:
        return None
    if isinstance(condition, bool):
        return value == str(condition).lower() if value in ("true", "false") else None
    return in_range(value, condition) if is_range(condition) else bool(re.search(condition, value, re.IGNORECASE))


def all_hold(conditions: Mapping[str, str | bool], values: Mapping[str, str]) -> bool:
    return all(holds(condition, values.get(name)) for name, condition in conditions.items())


def none_fails(conditions: Mapping[str, str | bool], values: Mapping[str, str]) -> bool:
    return all(holds(condition, values.get(name)) is not False for name, condition in conditions.items())
