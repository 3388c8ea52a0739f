import json
import os
import random
import shutil
import time
from pathlib import Path

import pytest

from tests.support.repository import Repository
from wf.host.checkout import Checkout, same_commits
from wf.host.checkpoints import Artifacts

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
