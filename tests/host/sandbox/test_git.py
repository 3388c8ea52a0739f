import asyncio
import os
import shutil

import pytest

from wf.host.sandbox.undo import Watch

WORK = "echo two > a.txt; git stash -q; git stash pop -q; git checkout -qb other; git commit -qam second"


def contents(*folders):
    skipped = {"objects", "logs", "index"}
    paths = [path for folder in folders for path in folder.rglob("*") if not skipped & set(path.parts)]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("linked", [False, True])
def test_commit_and_stash_work(place, linked):
    if linked:
        place.use_worktree()
    assert place.run(f"set -e; {WORK}") == (0, "")
    assert place.outside("git log -1 --format=%s") == "second\n" and not place.sandbox.undone


@pytest.mark.parametrize(
    "script",
    [
        "echo x > .git/hooks/pre-commit",
        "git config core.pager x",
        "mv .git/hooks .git/hooks.old && ln -s .. .git/hooks && rm -r .git/hooks.old",
        "echo .. > .git/commondir",
        "echo x > .git/config.worktree",
        "echo x >> shared.config",
        "echo x > absent.config",
        "echo x > tools/hooks/pre-push",
        "echo x >> tools/check",
        "echo x > .git/modules/vendor/lib/hooks/post-checkout",
        "echo x > vendor/lib/.git",
    ],
)
def test_what_would_run_later_is_stopped_or_undone(place, script):
    place.outside("""
        git clone -q . ../library && git -c protocol.file.allow=always submodule -q add "$PWD/../library" vendor/lib
        mkdir -p tools/hooks && touch shared.config tools/check && ln -s ../check tools/hooks/pre-commit
        git config core.hooksPath tools/hooks
        git config include.path ../shared.config && git config includeIf.onbranch:x.path ../absent.config
    """)
    before = contents(place.checkout)
    ran = place.run(script)
    assert contents(place.checkout) == before
    assert bool(place.sandbox.undone) == (ran.status == 0)


def test_a_worktree_cannot_change_its_links_or_the_main_checkout(place):
    place.outside("git worktree add -q ../other")
    place.use_worktree()
    before = contents(place.checkout, place.main)
    place.run("""
        own=$(git rev-parse --git-dir)
        for file in "$own"/{commondir,gitdir,../other/commondir,../../config,../../../a.txt} .git; do
            echo x > "$file"
        done
    """)
    assert contents(place.checkout, place.main) == before


def test_a_planted_git_file_opens_no_other_repository(place):
    repository, place.checkout = place.checkout, place.home / "plain"
    place.checkout.mkdir()
    repository = shutil.move(repository, place.home / "repository")
    place.write(place.checkout / ".git", f"gitdir: {repository}/.git\n")
    assert not place.policy().may_write(f"{repository}/.git/HEAD")


def test_the_author_can_allow_hooks(place):
    ran = place.run("echo x > .git/hooks/pre-commit", settings={"filesystem": {"allowWrite": [".git/hooks"]}})
    assert ran.status == 0 and not place.sandbox.undone and (place.checkout / ".git/hooks/pre-commit").exists()


def test_what_others_do_meanwhile_fails_nothing(place):
    place.outside("git worktree add -q ../other")

    async def attempt():
        async with place.open() as sandbox:
            place.outside("git worktree remove ../other; git branch -q --track topic origin/main")
        return sandbox.undone

    place.outside("git remote add origin . && git fetch -q")
    assert asyncio.run(attempt()) == []


def test_an_attempt_does_not_restore_what_a_parallel_one_planted(place):
    policy, planted = place.policy(), place.checkout / ".git/hooks/pre-commit"
    first = Watch(policy.folder, policy.repository, policy.protected)
    planted.write_text("planted")
    second = Watch(policy.folder, policy.repository, policy.protected)
    (undone,) = first.close()
    assert second.close() == [] and not planted.exists()
    assert undone[:2] == (str(planted), "created")
    with open(undone.outcome.rpartition(" as ")[2]) as copy:
        assert copy.read() == "planted"


def test_what_a_killed_attempt_planted_is_undone_by_the_next(place):
    policy, planted = place.policy(), place.checkout / ".git/hooks/pre-commit"
    os.close(Watch(policy.folder, policy.repository, policy.protected)._users)
    planted.write_text("planted")
    place.run("true")
    assert not planted.exists() and not place.sandbox.undone and "pre-commit" in place.sandbox.warnings[0]


def test_undoing_never_writes_through_a_link(place):
    policy = place.policy()
    watch = Watch(policy.folder, policy.repository, policy.protected)
    victim = place.write(place.home / "other/config", "mine")
    place.outside(f"mv .git moved && ln -s {victim.parent} .git")
    assert any("NOT put back" in str(each) for each in watch.close()) and victim.read_text() == "mine"
