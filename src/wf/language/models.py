"""Decides which provider, model and effort an agent runs on."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from wf.errors import WorkflowError
from wf.language.capabilities import EFFORTS, Capabilities, CapabilityLookup
from wf.language.config_types import Config, Preset
from wf.language.plan import NOTHING, InputRef, Json, ModelBinding, ModelChoice, Plan

DEFAULT_PROVIDERS = {"wf": "anthropic", "archon": "claude"}
TIER_FALLBACKS = {"large": ("medium", "small"), "medium": ("large", "small"), "small": ("medium", "large")}


def resolve_model(
    choice: ModelChoice, plan: Plan, capabilities: CapabilityLookup, read_input: Callable[[str], Json]
) -> ModelBinding:
    """Raises WorkflowError for an unknown provider or alias."""
    return ModelResolver(plan.config, plan.dialect, capabilities).resolve(choice, read_input)


def chosen_model(
    choice: ModelChoice, plan: Plan, capabilities: CapabilityLookup, read_input: Callable[[str], Json]
) -> ModelBinding:
    """As far as the user's files decide it: a tier's name stands for whichever model this release of wf gives it."""

    def without_built_ins(provider: str, settings: Mapping[str, object]) -> Capabilities | None:
        names = {tier: tier for tier in TIER_FALLBACKS}
        return capabilities(provider, settings) and Capabilities(efforts=EFFORTS, models=names)

    return resolve_model(choice, plan, without_built_ins, read_input)


class _Pick(NamedTuple):
    """One level's choice, after aliases and configured tiers."""

    provider: str
    model: str | None
    tier: str | None = None
    effort: str | None = None


class ModelResolver(NamedTuple):
    config: Config
    dialect: str
    lookup: CapabilityLookup

    def capabilities(self, provider: str) -> Capabilities:
        if (found := self.lookup(provider, self.config.assistants.get(provider, NOTHING))) is None:
            raise WorkflowError(f"there is no provider `{provider}`", "unknown_provider")
        return found

    def resolve(self, choice: ModelChoice, read_input: Callable[[str], Json]) -> ModelBinding:
        pick = self._pick(choice, read_input)
        capabilities = self.capabilities(pick.provider)
        settings = self.config.assistants.get(pick.provider, NOTHING)
        name = pick.model or settings.get("model") or capabilities.default_tier
        model = capabilities.models.get(name, None if name in TIER_FALLBACKS else name) if name else None
        effort = choice.effort or choice.workflow_effort or pick.effort or settings.get("modelReasoningEffort")
        tier = pick.tier or (name if name in TIER_FALLBACKS else None)
        return ModelBinding(pick.provider, model, tier, nearest_effort(effort, capabilities.efforts))

    def _pick(self, choice: ModelChoice, read_input: Callable[[str], Json]) -> _Pick:
        provider, model = self._name(choice.provider, read_input), self._name(choice.model, read_input)
        if provider and model:
            return self._expand(provider, model)
        default = self.config.default_provider or DEFAULT_PROVIDERS[self.dialect]
        workflow_provider = self._name(choice.workflow_provider, read_input) or default
        inherited = self._expand(workflow_provider, self._name(choice.workflow_model, read_input))
        if model or (provider and provider != inherited.provider):
            return self._expand(provider or inherited.provider, model)
        return inherited

    def _name(self, written: str | tuple[str, ...] | InputRef | None, read_input: Callable[[str], Json]) -> str | None:
        """One name from a list or an input. An empty input leaves the choice to the next level."""
        if isinstance(written, InputRef):
            value = read_input(written.name)
            if value is not None and not isinstance(value, str):
                raise WorkflowError(f"input `{written.name}` names a provider or a model, so it must be text")
            return (value or "").strip() or None
        if isinstance(written, tuple):
            return next((name for name in written if name in self.config.aliases), written[-1])
        return written

    def _expand(self, provider: str, model: str | None) -> _Pick:
        if model is None:
            return _Pick(provider, None)
        if model.startswith("@"):
            if (alias := self.config.aliases.get(model)) is None:
                raise WorkflowError(f"the alias `{model}` is not defined in config.yaml", "unknown_alias")
            return _Pick(alias.provider, alias.model, None, alias.effort)
        if model in TIER_FALLBACKS:
            for tier in (model, *TIER_FALLBACKS[model]):
                if preset := self._tier(provider, tier):
                    return _Pick(preset.provider, preset.model, model, preset.effort)
        return _Pick(provider, model)

    def _tier(self, provider: str, tier: str) -> Preset | None:
        if tier in self.config.tiers:
            return self.config.tiers[tier]
        built_in = self.capabilities(provider).models.get(tier)
        return Preset(provider, built_in) if built_in else None


def nearest_effort(effort: str | None, supported: tuple[str, ...]) -> str | None:
    """The effort if it is supported, else the nearest weaker one, else the weakest stronger one."""
    if effort not in EFFORTS:
        return None
    rung = EFFORTS.index(effort)
    return next((level for level in (*EFFORTS[rung::-1], *EFFORTS[rung:]) if level in supported), None)
