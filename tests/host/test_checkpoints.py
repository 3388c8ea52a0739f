import json
import os
import random
import shutil
import time
from pathlib import Path

import pytest

from tests.support.repository import Repository
from wf.errors import RefusedError
from wf.host.checkpoints import file_reader
from wf.host.checkpoints.checkout import Checkout, same_commits
from wf.host.checkpoints.places import Artifacts

NAMES = ["a.txt", "b.txt", "d", "d/e", "d/e/f", "d.x", '-é "q"\n*', "w.crlf", "d/r.rot", ":(top)"]
CONTENTS = [b"", b"one\n", b"two\n", b"one\r\ntwo\r\n", b"one\ntwo\n", b"\0\xff", b"$Id$ no end"]


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "the: store")


@pytest.fixture
def checkout(repo, store):
    return Checkout(str(repo.path), store, [])


def on_disk(root):
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in [*folders, *files] if name != ".git"):
            if path.is_symlink():
                found[str(path.relative_to(root))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(root))] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found


def state_of(watched):
    sample = watched.sample()
    assert sample.problem is None
    return json.loads(json.dumps(sample.state))


def go_back(watched, state, **options):
    watched.restore(dict.fromkeys(watched.changed([(state, state_of(watched))])[0], state), **options)


def edit(root, chance):
    path = root / chance.choice(NAMES)
    for parent in reversed(path.relative_to(root).parents[:-1]):
        if (root / parent).is_symlink() or (root / parent).is_file():
            (root / parent).unlink()
    action = chance.choice(["write", "write", "write", "delete", "link", "mode"])
    if path.is_symlink() or (path.is_file() and action in ("delete", "link")):
        path.unlink()
    elif path.is_dir():
        shutil.rmtree(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if action == "link":
        path.symlink_to(chance.choice(["nowhere", ".", "a.txt"]))
    elif action == "mode" and path.exists():
        path.chmod(path.stat().st_mode ^ 0o100)
    elif action != "delete":
        path.write_bytes(chance.choice(CONTENTS))


def convert(repo):
    repo.git("config", "filter.rot.clean", "tr a-z n-za-m")
    repo.git("config", "filter.rot.smudge", "tr a-z n-za-m")
    repo.commit({".gitattributes": "*.crlf text eol=crlf\n*.rot filter=rot\nb.txt ident\n"})


@pytest.mark.parametrize("seed", range(int(os.environ.get("WF_TEST_CHECKPOINT_SEEDS", 6))))
def test_any_state_comes_back_byte_for_byte(tmp_path, store, seed):
    chance = random.Random(seed)
    repo = Repository.create(tmp_path / "re:po", f"--object-format={chance.choice(['sha1', 'sha256'])}")
    if seed % 3:
        convert(repo)
    checkout, history = Checkout(str(repo.path), store, []), []
    for _ in range(10):
        for _ in range(chance.randrange(4)):
            edit(repo.path, chance)
        commands = [(), (), ("add", "-A"), ("add", "-N", "."), ("commit", "-qam", "x"), ("switch", "-qc", "other")]
        if command := chance.choice(commands):
            repo.git(*command, check=False)
        time.sleep(chance.choice([0, 0.025]))
        history.append((state_of(checkout), on_disk(repo.path), repo.git("ls-files", "--stage")))
        assert state_of(Checkout(str(repo.path), f"{store}{len(history)}", [])) == history[-1][0]
    pairs = [(one, other) for one in history for other in history]
    for (one, other), changed in zip(pairs, checkout.changed([(a[0], b[0]) for a, b in pairs]), strict=True):
        assert changed == sorted(path for path in {*one[1], *other[1]} if one[1].get(path) != other[1].get(path))
    for number, (state, files, index) in enumerate(chance.sample(history, 4)):
        before, saved = on_disk(repo.path), tmp_path / f"saved-{number}"
        go_back(
            chance.choice([checkout, Checkout(str(repo.path), store, [])]), state, commits=state, save_to=str(saved)
        )
        assert (on_disk(repo.path), repo.git("ls-files", "--stage")) == (files, index)
        assert on_disk(saved) == {path: held for path, held in before.items() if files.get(path) != held}
        assert state_of(checkout) == state and same_commits(state_of(checkout), state)


@pytest.mark.parametrize("seed", range(4))
def test_artifacts_come_back_and_their_patches_apply(folder, tmp_path, store, seed):
    chance, artifacts, history = random.Random(seed), Artifacts(str(folder), store), [({}, {})]
    replay = Repository.create(tmp_path / "replay")
    for _ in range(8):
        edit(folder, chance)
        span = (history[-1][0], state_of(artifacts))
        history.append((span[1], on_disk(folder)))
        (tmp_path / "patch").write_bytes(artifacts.patch(dict.fromkeys(artifacts.changed([span])[0], span)))
        replay.git("apply", "--allow-empty", tmp_path / "patch")
        assert on_disk(replay.path) == on_disk(folder)
    for state, files in chance.sample(history, len(history)):
        go_back(artifacts, state)
        assert (state_of(artifacts), on_disk(folder)) == (state, files)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WF_TEST_CHECKPOINT_SEEDS", 4))))
def test_asking_git_about_what_changed_finds_what_asking_about_all_does(repo, checkout, store, seed):
    chance = random.Random(seed)
    convert(repo)
    repo.commit({"top/a.txt": "a", "top/d/e/f": "f", "top/b.txt": "b", "top/w.crlf": "w\n"})
    repo.commit({".gitignore": "d.x\ne/\n"})
    rules = [{"top/.gitignore": "a.txt\n"}, {"top/.gitignore": None}, {"top/.gitattributes": "r.rot -filter\n"}]
    for number in range(25):
        edit(repo.path / "top", chance)
        if chance.random() < 0.15:
            rule = chance.choice(rules)
            repo.write({name: text for name, text in rule.items() if text or (repo.path / name).exists()})
        time.sleep(chance.choice([0, 0.025, 0.025]))
        sample, fresh = checkout.sample(), Checkout(str(repo.path), f"{store}{number}", []).sample()
        assert (sample.state, sample.seen) == (fresh.state, fresh.seen)


def test_the_users_repository_gains_nothing(repo, checkout):
    before, first = on_disk(repo.path / ".git"), state_of(checkout)
    repo.write({"a.txt": "edited", "new.txt": "new"})
    span = (first, state_of(checkout))
    assert b"+edited" in checkout.patch({"a.txt": span})
    go_back(checkout, first)
    assert on_disk(repo.path / ".git") == before


def test_content_that_git_has_pruned_is_named_and_nothing_changes(repo, checkout):
    repo.commit({"a.txt": "only in this commit\n"})
    first = state_of(checkout)
    repo.git("reset", "--quiet", "--hard", "HEAD~")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--quiet", "--prune=now")
    repo.write({"new.txt": "new"})
    before = on_disk(repo.path)
    with pytest.raises(RefusedError, match=r"pruned the content of a\.txt"):
        go_back(checkout, first)
    with pytest.raises(RefusedError, match=first["head"][:8]):
        checkout.restore({}, commits=first)
    assert on_disk(repo.path) == before


def test_a_large_file_is_judged_by_size_and_time_and_named_when_needed(repo, checkout, store):
    large = repo.path / "large.bin"
    large.write_bytes(random.Random(0).randbytes(file_reader.LARGEST_KEPT + 1))
    first = state_of(checkout)
    assert sum(len(content) for content, _ in on_disk(store).values()) < 100_000
    repo.write({"a.txt": "edited"})
    go_back(checkout, first)
    os.utime(large, (1e9, 1e9))
    span = (first, state_of(checkout))
    assert checkout.changed([span]) == [["large.bin"]]
    assert b"Not shown: 'large.bin' is too large" in checkout.patch({"large.bin": span})
    with pytest.raises(RefusedError, match=r"large\.bin is too large to keep"):
        go_back(checkout, first)


def test_untouched_files_are_read_once_even_by_a_later_process(repo, checkout, store, monkeypatch):
    repo.write({f"data/{number}": str(number) for number in range(300)})
    time.sleep(0.05)
    state_of(checkout)
    read, original = [], file_reader.FileReader._read
    monkeypatch.setattr(file_reader.FileReader, "_read", lambda *args: read.append(args[1]) or original(*args))
    for watched in (checkout, Checkout(str(repo.path), store, [])):
        repo.write({"new.txt": repr(watched)})
        state_of(watched)
    assert "new.txt" in read and not [path for path in read if path.startswith("data/")]


def test_a_folder_comes_back_after_a_link_to_its_new_place_was_staged(repo, checkout):
    repo.commit({"old/file": "mine"})
    state, files = state_of(checkout), on_disk(repo.path)
    repo.git("mv", "old", "new")
    (repo.path / "old").symlink_to("new")
    repo.git("add", "old")
    go_back(checkout, state)
    assert on_disk(repo.path) == files
