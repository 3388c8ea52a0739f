"""`wf add`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from wf.cli.options import json_option
from wf.cli.printing import harmless, print_json, say, show
from wf.errors import RefusedError

if TYPE_CHECKING:
    from wf.records.authoring_documents import Copy
    from wf.runs.adding.copies import Added, Change, Update


@click.command()
@click.argument("source", metavar="[GIT_URL]", required=False)
@click.option("--ref", metavar="REF", help="The branch, tag or commit to take. [the default branch]")
@click.option("--path", metavar="DIR", help="The folder to take. [the top of the repository]")
@click.option("--update", is_flag=True, help="Update every copy, or those from GIT_URL. A copy's name does as well.")
@json_option
def add(source: str | None, ref: str | None, path: str | None, update: bool, as_json: bool) -> None:
    """Copy a pack, a workflow's folder or a folder of commands into .wf/. Nothing in it is run."""
    from wf.language.places import find_places
    from wf.runs.adding.copies import add_copy, plan_updates

    places = find_places()
    if update:
        if path or (ref and not source):
            raise click.UsageError("--update takes no --path, and takes --ref only with the name of a copy.")
        copies = _update(plan_updates(places, source, ref), places.cwd)
    elif source:
        copies = [_described(add_copy(places, source, "HEAD" if ref is None else ref, path or "."), places.cwd)]
    else:
        raise click.UsageError("Give a GIT_URL, or --update.")
    if as_json:
        print_json({"copies": copies})
    else:
        show(harmless("\n".join(line for copy in copies for line in _lines(copy))))
    if not update:
        say("\nNothing was run. Read the files, check them with `wf validate`, and commit them.")


def _update(updates: Sequence[Update], cwd: str) -> list[Copy]:
    from wf.runs.adding.copies import apply_update

    collisions = {name: diff for each in updates for name, diff in _diffs(each.added, each.collisions, cwd).items()}
    if collisions:
        say("\n".join(collisions.values()))
        problem = f"Nothing was updated: it would overwrite your edits of {', '.join(collisions)}."
        advice = "Undo those edits, or take the published lines shown above, and update again."
        raise RefusedError("local_edits", f"{problem} {advice}")
    for each in updates:
        apply_update(each)
    return [_described(each.added, cwd, each.previous.commit, each.changes) for each in updates]


def _described(added: Added, cwd: str, previous_commit: str | None = None, changes: Sequence[Change] = ()) -> Copy:
    origin, contents = added.origin, added.contents
    return {
        "folder": _folder(added, cwd),
        "url": origin.url,
        "ref": origin.ref,
        "path": origin.path,
        "commit": origin.commit,
        "previous_commit": previous_commit,
        "workflows": contents.workflows,
        "commands": contents.commands,
        "steps": contents.steps,
        "secrets": contents.secrets,
        "triggers": contents.triggers,
        "hides": added.hides,
        "left_out": added.left_out,
        "changes": _diffs(added, changes, cwd),
    }


def _folder(added: Added, cwd: str) -> str:
    from wf.language.places import display_path

    return display_path(str(added.copy), cwd)


def _lines(copy: Copy) -> Iterator[str]:
    if copy["previous_commit"] is None:
        yield f"Added {copy['folder']} from {copy['url']} at {copy['commit'][:8]}."
    elif copy["changes"]:
        yield f"Updated {copy['folder']} from {copy['previous_commit'][:8]} to {copy['commit'][:8]}."
        yield from copy["changes"].values()
    else:
        yield f"{copy['folder']} is up to date."
        return
    for names in ("workflows", "commands", "hides", "left_out"):
        if copy[names]:
            yield f"{names.replace('_', ' ').capitalize()}: {', '.join(copy[names])}"
    for lines in ("steps", "secrets", "triggers"):
        yield f"{lines.capitalize()}:" + ("".join(f"\n  {line}" for line in copy[lines]) or " none")


def _diffs(added: Added, changes: Sequence[Change], cwd: str) -> dict[str, str]:
    named = {f"{_folder(added, cwd)}/{change.name}": change for change in changes}
    return {name: "\n".join(_diff(name, change)) for name, change in named.items()}


def _diff(name: str, change: Change) -> Iterator[str]:
    from difflib import unified_diff

    sides = (change.before, change.after)
    yield f"--- {name if change.before else '/dev/null'}\n+++ {name if change.after else '/dev/null'}"
    if change.before and change.after and change.before.is_executable != change.after.is_executable:
        yield "It is now executable." if change.after.is_executable else "It is no longer executable."
    if any(file and b"\0" in file.data for file in sides):
        yield "It is not text."
    else:
        before, after = (file.data.decode(errors="replace").splitlines() if file else [] for file in sides)
        yield from list(unified_diff(before, after, lineterm=""))[2:]
