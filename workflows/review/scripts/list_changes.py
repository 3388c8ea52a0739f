# /// script
# requires-python = ">=3.9"
# ///
"""One patch for each file that differs from where this branch left the base, uncommitted and untracked ones too."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch

LONGEST_PATCH = 60_000
GENERATED = ("*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "*.min.js", "*.min.css", "*.js.map", "*.css.map")


def git(*args, otherwise=None):
    """On failure, exits with `otherwise` or git's own message. Only an empty `otherwise` is returned instead."""
    done = subprocess.run(["git", "--literal-pathspecs", "-c", "core.quotePath=false", *args], capture_output=True)
    if done.returncode and otherwise != "":
        sys.exit(otherwise or done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout).removesuffix("\n")


def readable(text):
    return os.fsencode(text).decode(errors="replace")


def fork_point(base):
    """A clone made for CI often has the base branch only as the remote's."""
    for name in (base, f"origin/{base}"):
        if commit := git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", otherwise=""):
            unrelated = f"HEAD shares no history with '{name}'. In a shallow clone, run `git fetch --unshallow`."
            return git("merge-base", commit, "HEAD", otherwise=unrelated)
    sys.exit(f"'{base}' is not a branch or commit here. Name one with --input base=...")


def untracked_repositories():
    """Git shows none of the files in these, and cannot even add one that has no commit."""
    return [path for path in git("ls-files", "--others", "--exclude-standard", "-z").split("\0") if path.endswith("/")]


def show_untracked_files(scratch, repositories):
    """In a copy of the index, so that what the user has staged stays as it is."""
    index = git("rev-parse", "--git-path", "index")
    os.environ["GIT_INDEX_FILE"] = os.path.join(scratch, "index")
    if os.path.exists(index):
        shutil.copy2(index, os.environ["GIT_INDEX_FILE"])
    is_sparse = git("config", "--type=bool", "core.sparseCheckout", otherwise="") == "true"
    options = ["--all", "--intent-to-add", *(["--sparse"] if is_sparse else [])]
    left_out = [f":(exclude,literal){path.removesuffix('/')}" for path in repositories]
    # Git 2.39 crashes on `--intent-to-add` outside the cone unless the index is expanded first.
    git("--no-literal-pathspecs", "-c", "index.sparse=false", "add", *options, "--", ".", *left_out)


def changed_files(start):
    """Each file's paths (two if it was renamed, the new one last), and its size or None if it is binary."""
    fields = iter(git("diff-index", "--numstat", "-M", "-z", start, "--").split("\0")[:-1])
    for record in fields:
        added, removed, path = record.split("\t", 2)
        yield [path] if path else [next(fields), next(fields)], None if added == "-" else f"+{added} -{removed}"


def is_generated(path):
    return any(fnmatch(os.path.basename(path), pattern) for pattern in GENERATED)


def why_unreviewable(wanted, left_out, base, max_files):
    """The reason, and what to do about it, if there is one."""
    if len(wanted) > max_files:
        reason = f"{len(wanted)} files differ from {base}, which is more than {max_files}, so nothing was reviewed."
        return reason, f"To review that many, pass --input max_files={len(wanted)}"
    if wanted:
        return None
    what = (
        f"Only binary, generated or separately versioned files ({', '.join(left_out)}) differ"
        if left_out
        else "Nothing differs"
    )
    return f"{what} from {base}, so nothing was reviewed.", "To compare with another commit: --input base=HEAD~1"


def describe(start, base, max_files, repositories):
    wanted, left_out = [], []
    for paths, size in changed_files(start):
        if size and not is_generated(paths[-1]):
            wanted.append((paths, size))
        else:
            left_out.append(paths[-1])
    if obstacle := why_unreviewable(wanted, left_out + repositories, base, max_files):
        reason, advice = obstacle
        if os.environ["INPUTS_IF_UNREVIEWABLE"] == "fail":
            sys.exit(f"{reason} {advice}")
        return {"reviewable": False, "patches": [], "coverage": readable(reason)}
    patches = {paths[-1]: git("diff-index", "--patch", "-U10", "-M", start, "--", *paths) for paths, _ in wanted}
    coverage = [f"Files reviewed: {len(wanted)}, against {base} ({start[:12]})."]
    if long := [path for path in patches if len(patches[path]) > LONGEST_PATCH]:
        coverage.append(f"So long that the reviewer was given only the start of the patch: {', '.join(long)}.")
    if left_out:
        coverage.append(f"Not reviewed, being binary or generated: {', '.join(left_out)}.")
    if repositories:
        coverage.append(f"Not reviewed, being git repositories of their own: {', '.join(repositories)}.")
    return {
        "reviewable": True,
        "root": readable(os.getcwd()),
        "patches": [readable(shortened(patch)) for patch in patches.values()],
        "listing": readable("\n".join(f"{' -> '.join(paths)} ({size})" for paths, size in wanted)),
        "coverage": readable("\n".join(coverage)),
    }


def shortened(patch):
    if len(patch) <= LONGEST_PATCH:
        return patch
    return f"{patch[:LONGEST_PATCH]}\n[The patch goes on. Read the file for the rest.]"


def main():
    os.chdir(git("rev-parse", "--show-toplevel", otherwise="review needs a git repository, and this is not in one."))
    git("rev-parse", "--verify", "HEAD", otherwise="This repository has no commit yet to compare with.")
    base = os.environ["INPUTS_BASE"].strip() or os.environ.get("BASE_BRANCH") or "HEAD"
    start = fork_point(base)
    with tempfile.TemporaryDirectory() as scratch:
        repositories = untracked_repositories()
        show_untracked_files(scratch, repositories)
        print(json.dumps(describe(start, base, int(os.environ["INPUTS_MAX_FILES"]), repositories)))


if __name__ == "__main__":
    main()
