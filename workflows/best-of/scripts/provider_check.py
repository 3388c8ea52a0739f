"""Asks `wf doctor` about the contest's providers. They come from inputs, so wf cannot check them before the run."""

import json
import os
import shutil
import subprocess
import sys
from difflib import get_close_matches

from node_io import git


def find_wf():
    """Started by its path or from Python, wf may be off PATH. It then lies beside the uv that it brought along."""
    return shutil.which("wf") or shutil.which("wf", path=os.path.dirname(os.environ.get("UV", "")))


def ask_doctor(folder):
    """Its checks by provider. Empty if it gives no answer."""
    if not (program := find_wf()):
        return {}
    try:
        said = subprocess.run([program, "doctor", "--json"], cwd=folder, capture_output=True).stdout
        return {check["name"]: check for check in json.loads(said)["checks"] if check["group"] == "provider"}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def provider_checks():
    checks = ask_doctor(os.getcwd())
    # A run in a worktree keeps the config of the checkout that it was started in, which need not be committed.
    main_checkout = git("worktree", "list", "--porcelain").partition("\n")[0].removeprefix("worktree ")
    if main_checkout != git("rev-parse", "--show-toplevel"):
        for name, check in ask_doctor(main_checkout).items():
            if check["ready"] or name not in checks:
                checks[name] = check
    return checks


def problem_with(provider, checks):
    if provider not in checks:
        meant = get_close_matches(provider, checks, n=1)
        fix = f"did you mean {meant[0]}?" if meant else f"use one of {', '.join(checks)}"
        return f"There is no provider '{provider}'.\n  fix: {fix}"
    check = checks[provider]
    if check["ready"]:
        return None
    return f"The provider {provider} is not ready: {check['detail']}." + (
        f"\n  fix: {check['fix']}" if check["fix"] else ""
    )


def check_providers(agents):
    if not (checks := provider_checks()):
        print("The providers were not checked: `wf doctor --json` gave no answer. Is wf on PATH?", file=sys.stderr)
        return
    providers = dict.fromkeys(agent["provider"] for agent in agents)
    if problems := [problem for provider in providers if (problem := problem_with(provider, checks))]:
        sys.exit("\n".join(problems))
