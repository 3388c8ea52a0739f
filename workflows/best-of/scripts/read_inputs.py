# /// script
# requires-python = ">=3.9"
# ///
"""Refuses a contest that could not finish, before anything is spent on it."""

import os
import re
import sys
from itertools import cycle, islice
from string import ascii_uppercase

from node_io import current_branch, emit, git, text, try_git, variable
from provider_check import check_providers

# Any other provider keeps its tools whatever `allowed_tools` says, and could look up who wrote a patch.
CAN_GO_WITHOUT_TOOLS = ("anthropic", "claude", "copilot", "opencode", "pi")
TIERS = ("small", "medium", "large")
DEFAULT_JUDGES = 3


def parse_agents(written):
    agents = []
    for name in re.findall(r"[^,\s\ufeff]+", written):
        provider, _, model = name.partition(":")
        if not provider or provider.startswith("@"):
            sys.exit(f"'{name}' names no provider. Write provider or provider:model.")
        if model in TIERS or model.startswith("@"):
            sys.exit(f"config.yaml can move '{model}' to another provider. Name the model, as in anthropic:opus.")
        agents.append({"name": name, "provider": provider, "model": model})
    return agents


def choose_judges(written, candidates):
    able = ", ".join(CAN_GO_WITHOUT_TOOLS)
    if judges := parse_agents(written):
        for judge in judges:
            if judge["provider"] not in CAN_GO_WITHOUT_TOOLS:
                sys.exit(f"'{judge['name']}' cannot judge: a judge has no tools, which only these can promise: {able}.")
        return judges
    suitable = [each for each in candidates if each["provider"] in CAN_GO_WITHOUT_TOOLS]
    if not suitable:
        sys.exit(f"None of the candidates can judge without tools. Pass --input judges=... with any of: {able}.")
    return list(islice(cycle(suitable), DEFAULT_JUDGES))


def check_repository():
    if try_git("rev-parse", "--show-toplevel").returncode:
        sys.exit("best-of needs a git repository, and this folder is not in one.")
    if try_git("rev-parse", "--verify", "HEAD").returncode:
        sys.exit("This repository has no commit yet for the candidates to start from.")
    if not current_branch():
        sys.exit("HEAD is detached. Switch to the branch that the winner should be merged into.")
    if try_git("var", "GIT_COMMITTER_IDENT").returncode:
        sys.exit("Git cannot commit the candidates' work. Set user.name and user.email with `git config`.")
    if git("--no-optional-locks", "status", "--porcelain"):
        print("The candidates start from the last commit, and will not see your uncommitted changes.", file=sys.stderr)


def main():
    task = text("task").strip() or variable("ARGUMENTS").strip()
    commands = [line.strip() for line in text("verify").split("\n")]
    commands = [command for command in commands if command and not command.startswith("#")]
    candidates = parse_agents(text("candidates"))
    if not task:
        sys.exit('There is no task. Give it as the message: wf run best-of ... "Fix the flaky login test"')
    if not commands:
        sys.exit("The input 'verify' holds no command.")
    if not 2 <= len(candidates) <= len(ascii_uppercase):
        sys.exit(f"Name from 2 to {len(ascii_uppercase)} candidates, with commas between. A name may be repeated.")
    judges = choose_judges(text("judges"), candidates)
    check_repository()
    check_providers(candidates + judges)
    # One run can hold several contests.
    folder = os.path.join(os.environ["ARTIFACTS_DIR"], f"best-of-{os.environ['WF_INVOCATION_ID'][-8:]}")
    os.makedirs(folder, exist_ok=True)
    emit(
        {
            "task": task,
            "commands": commands,
            "candidates": candidates,
            "judges": judges,
            "rounds": int(text("rounds")),
            "seed": text("seed") or os.environ["WF_RUN_ID"],
            "branch": current_branch(),
            "folder": folder,
        }
    )


if __name__ == "__main__":
    main()
