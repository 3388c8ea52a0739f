"""The whole output of a node or of a run."""

from __future__ import annotations

from wf.engine.base.outputs import Output, last_row, output_at, result_of
from wf.errors import WfError
from wf.records.node_states import STATE_AFTER
from wf.runs.context import Context
from wf.runs.node_names import path_named
from wf.runs.run_files import fetch_spills
from wf.store.rows import RunRow


def read_output(context: Context, row: RunRow, path: str | None = None) -> Output:
    """With no path, the run's result. Raises WfError if there is none: empty text would pass for a result."""
    output = _recorded(context, row, path and path_named(context, row, path))
    if output.size is not None:
        fetch_spills(context, row)
        return output._replace(masker=context.masker)
    return output


def _recorded(context: Context, row: RunRow, path: str | None) -> Output:
    store = context.store
    if path is None:
        if row.status != "completed":
            advice = "Name a node to read its output"
            raise WfError("no_output", f"Run {row.id[:8]} has no result, because its status is {row.status}. {advice}.")
        return result_of(store, context.home, row)
    if (output := output_at(store, context.home, row, path)) is not None:
        return output
    latest = last_row(store, row.id, path)
    if latest is None:
        raise WfError(
            "not_found", f"Run {row.id[:8]} has no record of a node {path!r}. `wf get {row.id[:8]}` lists them."
        )
    advice = f"Its log has what it printed (`wf logs {row.id[:8]} --node {path}`)"
    raise WfError("no_output", f"'{path}' has no output: its state is {STATE_AFTER[latest['event_type']]}. {advice}.")
