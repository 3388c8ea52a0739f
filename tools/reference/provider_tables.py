"""The capability matrix, from what each provider declares."""

from collections.abc import Callable, Mapping

from wf.language.capabilities import Capabilities

from .markdown import NOTHING, code, table

_Cell = Callable[[Capabilities], str]
_ANSWERS = {True: "yes", False: "no", None: "maybe"}

_REPORTS: Mapping[str, _Cell] = {
    "Tokens": lambda provider: _ANSWERS[provider.reports_tokens],
    "Cost": lambda provider: _ANSWERS[provider.reports_cost],
    "Stop reason": lambda provider: _ANSWERS[provider.reports_stop_reason],
    "Turns": lambda provider: _ANSWERS[provider.reports_turns],
    "The model that answered": lambda provider: _ANSWERS[provider.reports_model],
}
_ABILITIES: Mapping[str, _Cell] = {
    "Resumes a session": lambda provider: _ANSWERS[provider.resumes],
    "Forks a session": lambda provider: _ANSWERS[provider.forks],
    "Goes on from a turn that was cut short": lambda provider: _ANSWERS[provider.continues],
    "Takes a message in mid-turn": lambda provider: _ANSWERS[provider.steers],
    "Stops in mid-turn for a pause or a budget": lambda provider: _ANSWERS[provider.stops_between_requests],
    "`output_format`": lambda provider: provider.structured_output,
}


def provider_tables(providers: Mapping[str, Capabilities]) -> str:
    options = sorted({option for provider in providers.values() for option in provider.options})
    sections = {
        "Measurements reported": _matrix("Measurement", _REPORTS, providers),
        "Sessions and structured output": _matrix("Ability", _ABILITIES, providers),
        "Agent keys honoured": _matrix("Key", {code(option): _honours(option) for option in options}, providers),
        "Models and effort": _models(providers),
    }
    return "\n\n".join(f"## {heading}\n\n{body}" for heading, body in sections.items())


def _honours(option: str) -> _Cell:
    return lambda provider: _ANSWERS[option in provider.options]


def _matrix(corner: str, cells: Mapping[str, _Cell], providers: Mapping[str, Capabilities]) -> str:
    rows = [(label, *map(cell, providers.values())) for label, cell in cells.items()]
    return table((corner, *map(code, providers)), rows)


def _models(providers: Mapping[str, Capabilities]) -> str:
    rows = [
        (
            code(name),
            ", ".join(f"{code(alias)} is {code(model)}" for alias, model in provider.models.items()) or NOTHING,
            code(provider.default_tier) if provider.default_tier else "its own",
            ", ".join(map(code, provider.efforts)) or NOTHING,
        )
        for name, provider in providers.items()
    ]
    return table(("Provider", "Tiers and short names", "Default model", "`effort`"), rows, padded=False)
