import json
import shlex
import shutil

import pytest
from jsonschema import validate

from tests.support.project import Project
from wf.runs.adding import copies

SHIP = "name: ship\nnodes:\n  - id: a\n    bash: echo first\n\n\n\n  - id: b\n    bash: echo other\n"
COPY = ".wf/workflows/tools/"


@pytest.fixture
def source(tmp_path, scratch_home, model):
    made = Project(tmp_path / "tools.git", scratch_home, model)
    made.write("ship.yaml", SHIP)
    made.commit()
    made.url = made.dir.as_uri()
    return made


def everything(project):
    return {path: path.is_file() and path.read_bytes() for path in project.dir.rglob("*")}


def refused(author, *args, code=2):
    before = everything(author)
    said = author.wf("add", *args, code=code)
    assert everything(author) == before
    return said.stdout + said.stderr


def publish(source, name, text):
    source.write(name, text)
    return source.commit()


@pytest.mark.parametrize("ref", ["v1", "old", "whole id", "short id"])
def test_a_ref_is_copied_recorded_and_runs(author, source, ref):
    commit = source.git("rev-parse", "HEAD")
    source.git("tag", "-a", "-m", "one", "v1")
    source.git("branch", "old")
    publish(source, "ship.yaml", SHIP.replace("first", "second"))
    ref = {"whole id": commit, "short id": commit[:7]}.get(ref, ref)
    author.wf("add", "../tools.git", "--ref", ref)
    origin = json.loads(author.read(COPY + ".wf-origin.json"))
    assert (origin["url"], origin["ref"], origin["commit"]) == (str(source.dir.resolve()), ref, commit)
    assert author.wf("run", "ship").stdout == "first\n"


def test_it_lists_what_it_brings_and_runs_none_of_it(author, source):
    workflow = """
        on: {poll: {every: 5m, bash: touch polled, key: id}, webhook: {secret: HOOK}}
        worktree: {setup: touch set-up}
        nodes:
          - {id: ask, command: missing, secrets: [DEPLOY_KEY], sandbox: false}
          - id: group
            loop_group: {max_iterations: 1, until_bash: touch checked, nodes: [{id: in, script: püsh, runtime: uv}]}
    """
    source.write("scripts/püsh.py", "import os; os.environ['GH_TOKEN']").chmod(0o755)
    source.write(".claude/settings.json", "{}")
    source.write("scripts/.gitattributes", "* -diff")
    source.write(".shared/a.txt", "shared")
    publish(source, "review.yaml", workflow)
    said = author.wf("add", source.url).stdout
    for line in (
        "Hides: review (bundled)\nLeft out: .claude, scripts/.gitattributes\n",
        "review: setup: touch set-up",
        "review.ask: sandbox: false",
        "review.group: until_bash: touch checked",
        "review.group.in: script: püsh",
        "Secrets:\n  DEPLOY_KEY\n  GH_TOKEN\n  HOOK\nTriggers:\n  review: poll:",
    ):
        assert line in said
    assert [path.name for path in author.dir.iterdir()] == [".wf"] and author.has(COPY + ".shared/a.txt")
    assert (author.dir / COPY / "scripts/püsh.py").stat().st_mode & 0o100


@pytest.mark.parametrize(
    "text",
    [
        "nodes: [{id: a, bash: 'false; echo on'}]",
        "\ufeff# Mine\r\n---\r\nnodes:\r\n  - id: a\r\n    bash: false; echo on\r\n",
        '{"nodes": [{"id": "a", "bash": "false; echo on"}]}',
    ],
)
def test_archons_workflows_keep_their_dialect(author, source, text):
    publish(source, ".archon/workflows/lax/lax.yaml", text.encode())
    author.wf("add", source.url, "--path", "./.archon/workflows/lax/")
    assert author.wf("run", "lax").stdout == "on\n"
    assert "up to date" in author.wf("add", "--update").stdout


def test_a_packs_name_cannot_lead_elsewhere(author, source):
    publish(source, "archon-plugin.json", '{"name": "../../out"}')
    author.wf("add", source.url)
    assert author.has(".wf/workflows/out/ship.yaml")


def test_the_line_in_the_error_mends_a_missing_archon_command(author, source):
    source.write(".archon/commands/defaults/archon-plan.md", "Their plan.")
    publish(source, ".archon/commands/defaults/archon-fix.md", "Their fix.")
    source.git("tag", "v0.10.0")
    source.git("rm", "-r", ".archon")
    source.commit()
    author.write(".archon/commands/archon-fix.md", "My fix.")
    author.write("flow.yaml", "nodes: [{id: a, command: archon-plan}, {id: b, command: archon-fix}]")
    (problem,) = author.json("validate", "flow.yaml", code=1)["diagnostics"]
    _, *options = shlex.split(problem["fix"].partition("wf add ")[2])
    assert "Left out: archon-fix.md" in author.wf("add", source.url, *options).stdout
    said = author.wf("run", "flow.yaml", "--dry-run", "--default-stubs").stdout
    assert "Their plan." in said and "My fix." in said


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--ref", "v9"], "no branch, tag or commit"),
        (["--ref", "main:other"], "no branch, tag or commit"),
        (["--ref", "--all"], "no branch, tag or commit"),
        (["--ref", ""], "no branch, tag or commit"),
        (["--path", "../up"], "leaves the repository"),
        (["--path", "/top"], "leaves the repository"),
        (["--path", "gone"], "is no folder"),
        (["--path", "app"], "--path app/.wf/workflows/one"),
    ],
)
def test_bad_input_changes_nothing(author, source, options, said):
    source.write("app/notes.md", "No command.")
    publish(source, "app/.wf/workflows/one/one.yaml", SHIP)
    assert said in refused(author, source.url, *options)


def test_a_repository_that_is_not_there_changes_nothing(author, source):
    said = refused(author, source.url + "/gone", code=1)
    assert said.startswith("wf: git fetch failed: ") and "gone" in said


def test_a_url_is_never_taken_for_an_option(author):
    assert "--upload-pack=touch ran" in refused(author, "--", "--upload-pack=touch ran", code=1)


@pytest.mark.parametrize("target", ["../ship.yaml", "absolute", "link", "."])
def test_a_link_that_leaves_the_folder_or_loops_changes_nothing(author, source, target):
    source.write("one/one.yaml", SHIP)
    (source.dir / "one/link").symlink_to(source.dir / "ship.yaml" if target == "absolute" else target)
    source.commit()
    assert "link links to" in refused(author, source.url, "--path", "one")


def test_a_file_name_that_could_forge_the_listing_changes_nothing(author, source):
    publish(source, "a\nSteps: none", "")
    assert "not printable" in refused(author, source.url)


def test_a_link_inside_the_folder_becomes_a_copy(author, source):
    (source.dir / "alias").symlink_to("real")
    publish(source, "real/a.txt", "text")
    author.wf("add", source.url)
    assert author.read(COPY + "alias/a.txt") == "text" and not (author.dir / COPY / "alias").is_symlink()


@pytest.mark.parametrize(
    ("name", "text", "path"),
    [
        (".wf/workflows/mine.yaml", SHIP, "."),
        (".archon/workflows/ship.yaml", "name: other\nnodes: []", "."),
        (COPY + "notes.txt", "", "."),
        (".archon/commands/plan.md", "Mine.", "prompts"),
    ],
)
def test_a_name_clash_changes_nothing(author, source, name, text, path):
    publish(source, "prompts/plan.md", "Theirs.")
    author.write(name, text)
    assert "already" in refused(author, source.url, "--path", path)


def test_an_update_shows_its_changes_and_keeps_edits(author, source):
    source.write("edited.txt", "theirs")
    source.write("windows.txt", "one\n")
    publish(source, "old/gone.txt", "gone")
    author.wf("add", source.url)
    mine = {"edited.txt": "mine", "new.txt": "mine", "ship.yaml": SHIP.replace("other", "mine")}
    for name, text in {**mine, "windows.txt": b"one\r\n"}.items():
        author.write(COPY + name, text)
    shutil.rmtree(source.dir / "old")
    source.write("old", "a file now")
    source.write("windows.txt", "two\n")
    publish(source, "ship.yaml", SHIP.replace("first", "second"))
    assert "-    bash: echo first\n+    bash: echo second" in author.wf("add", "--update").stdout
    wanted = {**mine, "ship.yaml": mine["ship.yaml"].replace("first", "second"), "old": "a file now"}
    assert {name: author.read(COPY + name) for name in wanted} == wanted
    assert author.read(COPY + "windows.txt") == "two\n"
    assert "up to date" in author.wf("add", "--update", "tools").stdout


@pytest.mark.parametrize(
    "edit", ["same line", "deleted", "more/a.txt", "More/A.txt", "link in the way", "history gone"]
)
def test_an_update_that_collides_with_an_edit_changes_nothing(author, source, edit):
    author.wf("add", source.url)
    source.write("more/a.txt", "theirs")
    source.write("ship.yaml", SHIP.replace("first", "second"))
    if edit == "history gone":
        shutil.rmtree(source.dir / ".git")
    source.commit()
    if edit == "deleted":
        (author.dir / COPY / "ship.yaml").unlink()
    elif edit.endswith(".txt"):
        author.write(COPY + edit, "mine")
    elif edit == "link in the way":
        (author.dir / COPY / "more").symlink_to(author.dir / ".wf")
    else:
        author.write(COPY + "ship.yaml", SHIP.replace("first", "mine"))
    assert "overwrite your edits" in refused(author, "--update")


def test_an_edit_saved_with_other_line_ends_is_merged(author, source):
    author.wf("add", source.url)
    mine = SHIP.replace("other", "mine").replace("\n", "\r\n")
    author.write(COPY + "ship.yaml", mine.encode())
    publish(source, "ship.yaml", SHIP.replace("first", "second"))
    author.wf("add", "--update", source.url)
    assert author.read(COPY + "ship.yaml") == mine.replace("first", "second")


def test_an_update_stays_at_its_tag_until_given_another(author, source):
    source.git("tag", "v1")
    author.wf("add", source.url, "--ref", "v1")
    publish(source, "ship.yaml", SHIP.replace("first", "second"))
    source.git("tag", "v2")
    assert "up to date" in author.wf("add", "--update").stdout
    assert "There are: tools" in refused(author, "--update", "other")
    author.wf("add", "--update", "tools", "--ref", "v2")
    assert "up to date" in author.wf("add", "--update").stdout and "second" in author.read(COPY + "ship.yaml")


def test_an_update_takes_no_name_of_the_projects(author, source):
    author.wf("add", source.url)
    author.write(".wf/workflows/mine.yaml", "nodes: []")
    publish(source, "ship.yaml", SHIP.replace("ship", "mine"))
    assert "mine: .wf/workflows/mine.yaml" in refused(author, "--update")


@pytest.mark.parametrize("damage", [("{", "<<<<<<<"), ('"ship.yaml"', '"../mine.yaml"'), ("HEAD", r"\u0000")])
def test_a_damaged_record_changes_nothing(author, source, damage):
    author.wf("add", source.url)
    author.write(COPY + ".wf-origin.json", author.read(COPY + ".wf-origin.json").replace(*damage))
    assert "Restore it" in refused(author, "--update")


def test_the_json_document_of_an_addition_and_of_an_update(author, source):
    schema = author.json("schema", "add")
    validate(added := author.json("add", source.url), schema)
    commit = publish(source, "ship.yaml", SHIP.replace("first", "second"))
    validate(updated := author.json("add", "--update"), schema)
    (before,), (after,) = added["copies"], updated["copies"]
    assert (before["folder"] + "/", before["workflows"], before["changes"]) == (COPY, ["ship"], {})
    assert (after["previous_commit"], after["commit"]) == (before["commit"], commit)
    assert "+    bash: echo second" in after["changes"][COPY + "ship.yaml"]
    author.write(COPY + "ship.yaml", SHIP.replace("first", "mine"))
    publish(source, "ship.yaml", SHIP)
    assert author.json("add", "--update", code=2)["error"] == "local_edits"


def test_one_workflow_of_a_pack_keeps_its_dialect_and_may_not_need_the_rest(author, source):
    source.write("archon-plugin.json", "{}")
    source.write(".shared/io.ts", "")
    source.write("lax/lax.yaml", "nodes: [{id: a, bash: 'false; echo on'}]")
    source.write("needy/needy.yaml", "nodes: [{id: a, script: go}]")
    publish(source, "needy/scripts/go.ts", "import '../../.shared/io.ts'")
    assert "Add the whole pack: --path ." in refused(author, source.url, "--path", "needy")
    author.wf("add", source.url, "--path", "lax")
    assert author.wf("run", "lax").stdout == "on\n"


def test_a_plugin_without_workflows_changes_nothing(author, source):
    publish(source, "forge/archon-plugin.json", '{"kind": "forge"}')
    assert "holds no pack" in refused(author, source.url, "--path", "forge")


def test_a_workflow_that_no_name_finds_takes_no_name(author, source):
    publish(source, "tests/samples/mine.yaml", "nodes: [{id: a, bash: echo sample}]")
    author.write(".wf/workflows/mine.yaml", "nodes: []")
    (copy,) = author.json("add", source.url)["copies"]
    assert copy["workflows"] == ["ship"] and "mine.a: bash: echo sample" in copy["steps"]


def test_a_file_name_that_cannot_be_written_changes_nothing(author, source):
    source.git("update-index", "--add", "--cacheinfo", "100644", source.git("rev-parse", "HEAD:ship.yaml"), "n" * 256)
    source.git("commit", "-m", "long")
    assert "too long" in refused(author, source.url)


@pytest.mark.parametrize("given", ["../tools.git", COPY])
def test_an_update_takes_the_path_that_was_added_or_that_of_the_copy(author, source, given):
    author.wf("add", "../tools.git")
    assert "up to date" in author.wf("add", "--update", given).stdout


def test_an_empty_folder_does_not_stop_an_update_halfway(author, source):
    author.wf("add", source.url)
    (author.dir / COPY / "notes/empty").mkdir(parents=True)
    publish(source, "notes", "theirs")
    author.wf("add", "--update")
    assert author.read(COPY + "notes") == "theirs"


def test_an_interrupted_update_is_finished_by_the_next(author, source, monkeypatch):
    author.wf("add", source.url)
    author.write(COPY + "ship.yaml", SHIP.replace("other", "mine"))
    source.write("ship.yaml", SHIP.replace("first", "second"))
    publish(source, "z.txt", "last")
    write = copies.write_atomically

    def interrupted(path, *rest):
        if path.endswith("z.txt"):
            raise KeyboardInterrupt
        write(path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(copies, "write_atomically", interrupted)
        author.wf("add", "--update", code=130)
    author.wf("add", "--update")
    assert author.read(COPY + "ship.yaml") == SHIP.replace("other", "mine").replace("first", "second")
    assert author.read(COPY + "z.txt") == "last"
