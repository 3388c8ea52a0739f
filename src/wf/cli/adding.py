"""`wf add`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from wf.cli.printing import harmless, say, show
from wf.errors import RefusedError

if TYPE_CHECKING:
    from wf.runs.adding.copies import Added, Change, Update


@click.command()
@click.argument("source", metavar="[GIT_URL]", required=False)
@click.option("--ref", metavar="REF", help="The branch, tag or commit to take. [the default branch]")
@click.option("--path", metavar="DIR", help="The folder to take. [the top of the repository]")
@click.option("--update", is_flag=True, help="Update every copy, or those from GIT_URL. A copy's name does as well.")
def add(source: str | None, ref: str | None, path: str | None, update: bool) -> None:
    """Copy a pack, a workflow's folder or a folder of commands into .wf/. Nothing in it is run."""
    from wf.language.places import display_path, find_places
    from wf.runs.adding.copies import add_copy, plan_updates

    places = find_places()
    if update:
        if path or (ref and not source):
            raise click.UsageError("--update takes no --path, and takes --ref only with the name of a copy.")
        _update(plan_updates(places, source, ref), places.cwd)
        return
    if not source:
        raise click.UsageError("Give a GIT_URL, or --update.")
    added = add_copy(places, source, ref or "HEAD", path or ".")
    where = display_path(str(added.copy), places.cwd)
    show(harmless(f"Added {where} from {added.origin.url} at {added.origin.commit[:8]}."))
    _show_contents(added)
    say("\nNothing was run. Read the files, check them with `wf validate`, and commit them.")


def _update(updates: Sequence[Update], cwd: str) -> None:
    from wf.language.places import display_path
    from wf.runs.adding.copies import apply_update

    folders = [(display_path(str(each.added.copy), cwd), each) for each in updates]
    if collisions := [(f"{where}/{change.name}", change) for where, each in folders for change in each.collisions]:
        for name, change in collisions:
            show(harmless("\n".join(_diff(name, change))))
        names = ", ".join(name for name, _ in collisions)
        advice = "Undo those edits, or take the published lines shown above, and update again."
        raise RefusedError("local_edits", f"Nothing was updated: it would overwrite your edits of {names}. {advice}")
    for each in updates:
        apply_update(each)
    for where, each in folders:
        before, after = each.previous.commit[:8], each.added.origin.commit[:8]
        show(harmless(f"Updated {where} from {before} to {after}." if each.changes else f"{where} is up to date."))
        for change in each.changes:
            show(harmless("\n".join(_diff(f"{where}/{change.name}", change))))
        if each.changes:
            _show_contents(each.added)


def _show_contents(added: Added) -> None:
    contents = added.contents
    names = {"Workflows": contents.workflows, "Commands": contents.commands, "Hides": added.hides}
    for title, words in {**names, "Left out": added.left_out}.items():
        if words:
            show(harmless(f"{title}: {', '.join(words)}"))
    for title, lines in (("Steps", contents.steps), ("Secrets", contents.secrets), ("Triggers", contents.triggers)):
        show(harmless(f"{title}:" + ("".join(f"\n  {line}" for line in lines) or " none")))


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
