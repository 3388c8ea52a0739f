"""Creating a run: everything that it needs is fixed here, so that any process can drive it later."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wf.engine.base.masking import learn_given_secrets, masked_document, sealed_launch, unsealed
from wf.errors import WfError
from wf.host.files.folders import RunFolders, project_key, run_folders, sources_folder
from wf.host.files.vault import Vault
from wf.host.secrets import Masker
from wf.language.compiler import Compiled, Overrides, compile_frozen
from wf.language.inputs import check_inputs
from wf.language.models import resolve_model
from wf.language.places import Places
from wf.language.plan import Agent, Json, ModelBinding, Plan
from wf.providers.catalog import capabilities
from wf.records.clock import now
from wf.records.events import SCHEMA_VERSION
from wf.store.rows import RunRow
from wf.store.store import Store


class Launch(NamedTuple):
    source: str
    """The digest of the frozen source."""
    file: str
    cwd: str
    project: str
    """The root of the checkout that it was started in."""
    inputs: Mapping[str, Json]
    message: str = ""
    defaulted: Sequence[str] = ()
    """The inputs that nobody gave, whose defaults a reload takes anew."""
    provider: str | None = None
    model: str | None = None
    max_parallel: int | None = None
    base_branch: str | None = None
    worktree: bool = False
    worktree_base: str | None = None
    """None cuts the worktree from the HEAD of `cwd`."""
    conversation: str | None = None
    saved_sessions: Mapping[str, Sequence[str]] | None = None
    """Provider and session, by node, as the conversation had them when the run began."""
    ancestors: Sequence[str] = ()
    """Run ids, nearest first."""
    callers: Sequence[str] = ()
    """The ancestors' workflow files."""
    remote: Mapping[str, Any] | None = None
    """Set for a run in a cluster: `placed` or else `host_id`, and the git remote and snapshot that it starts from."""
    parent_source: str | None = None
    """The parent's source when this run's was looked up. A difference means that the parent has been reloaded."""
    filed_under: str | None = None
    """The path whose runs, state and saved sessions it shares. None stands for `project`."""
    approved: Sequence[str] = ()
    """The sites of the gates that were approved in advance, those in a child run after its caller's."""
    approved_by: Mapping[str, Any] | None = None
    """What an answer records of whoever did that."""
    key: str | None = None
    traceparent: str | None = None
    """The OpenTelemetry span that the top-level run was started under."""
    upstream: Mapping[str, str] | None = None
    """What the caller of a child run depends on, as far as that has changed since it began. Its nodes inherit it."""
    rebound: Mapping[str, Any] | None = None
    """The `provider` and `model` that a resume gave, for the nodes that run from then on."""
    no_sandbox: bool = False
    """`--no-sandbox`: nothing is confined, in this run or those that it calls and that ask for no container."""

    @classmethod
    def load(cls, store: Store, run_id: str, vault: Vault | None = None) -> Launch:
        """Its message and inputs are masked, unless the run's vault is given."""
        stored = store.runs.launch(run_id)
        return cls.of(unsealed(stored, vault) if vault else stored)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Launch:
        return cls(**{key: value for key, value in stored.items() if key in cls._fields})

    @property
    def overrides(self) -> Overrides:
        return Overrides(self.provider, self.model)

    @property
    def given_inputs(self) -> dict[str, Json]:
        return {name: value for name, value in self.inputs.items() if name not in self.defaulted}

    def as_rebound(self) -> Launch:
        return self._replace(**(self.rebound or {}))

    def with_inputs(self, plan: Plan, given: Mapping[str, Json]) -> Launch:
        """Raises WorkflowError if they do not fit the plan."""
        inputs = check_inputs(plan, given, from_text=True)
        return self._replace(inputs=inputs, defaulted=[name for name in inputs if name not in given])

    def session_name(self, workflow: str, node_id: str) -> str:
        return json.dumps([self.filed_under or self.project, workflow, node_id, self.conversation])


def frozen_plan(launch: Launch, home: str) -> Compiled:
    places = Places(launch.cwd, launch.project, home)
    folder = f"{sources_folder(home)}/{launch.source}"
    return compile_frozen(folder, places, capabilities, launch.overrides)


def default_binding(plan: Plan, launch: Launch) -> ModelBinding | None:
    """What an agent runs on unless it says otherwise. None if that depends on an input which the run lacks."""
    try:
        return resolve_model(plan.model, plan, capabilities, launch.inputs.__getitem__)
    except (KeyError, WfError):
        return None


def worktree_base(plan: Plan, base_branch: str | None) -> str | None:
    """What a worktree is cut from unless `--base` says; None stands for the current HEAD."""
    return base_branch if plan.dialect == "archon" else None


def child_base(plan: Plan, launch: Launch) -> str | None:
    """What a child's worktree is cut from. None stands for its parent's checkout as it is, uncommitted work and all."""
    return launch.worktree_base or launch.base_branch if plan.dialect == "archon" else None


def terminal_graph(plan: Plan) -> dict[str, Any]:
    graph: dict[str, Any] = {"node_ids": list(plan.graph.nodes)}
    if plan.graph.returns is not None:
        graph["returns"] = plan.graph.returns
    return graph


def create_run(
    store: Store,
    home: str,
    run_id: str,
    plan: Plan,
    launch: Launch,
    masker: Masker,
    creator: Mapping[str, Any] | None,
    parent_invocation: str | None = None,
) -> RunRow:
    """Add a pending run. `creator` stands as its owner until the first claim, so one never driven reads as dead."""
    project = project_key(launch.filed_under or launch.project)
    root_id = launch.ancestors[-1] if launch.ancestors else run_id
    folders = run_folders(home, project, run_id, root_id)
    document: dict[str, Any] = {
        "workflow_name": plan.name,
        "outcome": None,
        "user_message": launch.message,
        "metadata": {"terminal_graph": terminal_graph(plan)},
        "started_at": now(),
        "completed_at": None,
        "working_path": os.path.abspath(launch.cwd),
        "output_root": folders.root,
        "checkout_baseline": None,
        "workspace": None,
    }
    if launch.key is not None and not launch.ancestors:
        document["metadata"]["key"] = launch.key
    if launch.remote is not None:
        document["host_id"] = run_id if launch.remote["placed"] else launch.remote["host_id"]
    parent_id = launch.ancestors[0] if launch.ancestors else None
    owner = None if creator is None else dict(creator)
    row = RunRow(run_id, project, root_id, parent_id, "pending", document, SCHEMA_VERSION, owner=owner)
    if launch.conversation is not None:
        checkouts_own = run_folders(home, project_key(launch.project), run_id, root_id)
        launch = launch._replace(saved_sessions=_saved_sessions(store, plan, launch))
        if checkouts_own != folders:
            launch = _adopt_sessions(store, plan, launch, checkouts_own, folders)
    learn_given_secrets(masker, plan, launch.inputs)
    row = row._replace(document=masked_document(document, masker))
    store.runs.create(row, sealed_launch(launch._asdict(), Vault(home, row, masker)), parent_invocation)
    return row


def _saved_sessions(store: Store, plan: Plan, launch: Launch) -> dict[str, Sequence[str]]:
    persisting = (n.id for n in plan.graph.nodes.values() if isinstance(n.action, Agent) and n.action.persist_session)
    saved = {node_id: store.saved_session(launch.session_name(plan.name, node_id)) for node_id in persisting}
    return {node_id: json.loads(session) for node_id, session in saved.items() if session}


def _adopt_sessions(store: Store, plan: Plan, launch: Launch, source: RunFolders, target: RunFolders) -> Launch:
    """Where the project has no session for a node, take the one that an earlier wf saved under the checkout's path."""
    shared = launch.saved_sessions or {}
    own = _saved_sessions(store, plan, launch._replace(filed_under=None))
    if own.keys() - shared.keys() and os.path.isdir(source.sessions):
        # Only a provider knows which of the files a session needs.
        os.makedirs(target.sessions, exist_ok=True)
        for entry in os.scandir(source.sessions):
            if entry.is_file() and not os.path.exists(f"{target.sessions}/{entry.name}"):
                shutil.copy2(entry, target.sessions)
    return launch._replace(saved_sessions={**own, **shared})
