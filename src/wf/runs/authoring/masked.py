"""Hides secrets throughout a JSON value."""

from collections.abc import Callable, Mapping

from wf.language.plan import Json


def masked(value: Json, mask: Callable[[str], str]) -> Json:
    if isinstance(value, Mapping):
        return {key: masked(each, mask) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, mask) for each in value]
    return mask(value) if isinstance(value, str) else value
