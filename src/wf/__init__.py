"""A durable workflow runner for AI coding agents. The names in `__all__` are public; every submodule is internal."""

# Every command and helper process imports this file first, so it imports nothing, not even `typing`.
TYPE_CHECKING = False

__all__ = ["Run", "WfError", "Workflow", "WorkflowError", "fork", "get", "pause", "resume", "run", "stats", "steer"]

if TYPE_CHECKING:
    from wf.api.building import Workflow
    from wf.api.reading import Run, get
    from wf.api.running import fork, pause, resume, run, steer
    from wf.api.statistics import stats
    from wf.errors import WfError, WorkflowError
else:
    _MODULES = {
        "Workflow": "wf.api.building",
        "Run": "wf.api.reading",
        "get": "wf.api.reading",
        "run": "wf.api.running",
        "resume": "wf.api.running",
        "fork": "wf.api.running",
        "stats": "wf.api.statistics",
        "pause": "wf.api.running",
        "steer": "wf.api.running",
        "WfError": "wf.errors",
        "WorkflowError": "wf.errors",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'wf' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
