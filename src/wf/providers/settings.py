"""Reads values that the compiler passes on unchecked, such as `assistants.<name>` settings."""

from collections.abc import Mapping

from wf.language.plan import Json
from wf.providers.protocol import ProviderError


def text_list(given: Mapping[str, Json], key: str, default: tuple[str, ...] = ()) -> list[str]:
    """A lone text is refused: read letter by letter, a path would name the folder `/`."""
    value = given.get(key, default)
    if not (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)):
        raise ProviderError("misconfigured", f"`{key}` must be a list of texts, as in [one, two], not {value!r}")
    return list(value)
