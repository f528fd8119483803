"""A parameter's value before it has met its type, and where the user wrote it."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hiway_py.errors import HiwayError

Keys = tuple[str | int, ...]  # The way to a part of a value, through fields and indexes.


class Origin(NamedTuple):
    folder: str  # Where relative paths start.
    error: Callable[[Keys, str, str], HiwayError]  # For a message and a hint about one part.
    truth: Mapping[str, bool] = {"true": True, "false": False}
    is_sheet: bool = False


@dataclass(frozen=True)
class Given:
    value: Any
    origin: Origin = field(repr=False)

    @staticmethod
    def of(value: Any) -> Given:
        """What does not come from a file comes from `--set`, or from Python."""
        if isinstance(value, Given):
            return value
        return Given(value, Origin(os.getcwd(), _set_error))


class RepeatedKeyError(Exception):
    """Its argument is the key."""


def spell(keys: Keys) -> str:
    """As in `samples[0].reads`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]


def parse_json(text: str) -> Any:
    """Numbers stay the text that was written: 1.10 is not 1.1."""
    return json.loads(
        text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_members
    )


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return members


def _set_error(keys: Keys, message: str, hint: str) -> HiwayError:
    return HiwayError(f"--set {spell(keys)}: {message}", hint=hint)
