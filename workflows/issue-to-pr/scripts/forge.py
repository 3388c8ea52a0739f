# /// script
# requires-python = ">=3.9"
# ///
"""All that issue-to-pr asks of GitHub or Gitea. Each command looks before it writes, so each is safe to repeat.

The token goes only to the repository's own forge, in a header, and follows no redirect. With no command, this prints
its own path.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from http.client import HTTPException
from itertools import count, takewhile
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

# Any other state is a failure, so one that a forge adds later is never taken for a pass.
STATES = {"success": "passed", "pending": "pending", "skipped": "skipped", "neutral": "skipped"}
VERDICTS = {
    "passed": "Its checks passed.",
    "none": "**No check ran on it**, so only the workflow's own test command and review have passed.",
}


class NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def git(*args, env=None, check=True):
    done = subprocess.run(["git", *args], env=env, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode and check:
        sys.exit(f"git {args[0]} failed: {done.stderr.strip()}")
    return None if done.returncode else done.stdout.strip()


class Forge:
    """The repository of one issue, and this run's branch in it."""

    def __init__(self, issue_url):
        self.repository, _, number = issue_url.rpartition("/issues/")
        self.number = int(number)
        site, self.owner, name = self.repository.rsplit("/", 2)
        is_public_github = urlsplit(site).hostname == "github.com"
        self.is_github = is_public_github or os.environ["INPUTS_FORGE"] == "github"
        api = "https://api.github.com" if is_public_github else f"{site}/api/{'v3' if self.is_github else 'v1'}"
        self.api = f"{api}/repos/{self.owner}/{name}"
        variable = "GH_TOKEN" if self.is_github else "GITEA_TOKEN"
        self.token = os.environ.get(variable, "").strip()
        if not re.fullmatch(r"[!-~]+", self.token):
            sys.exit(f"Set {variable} to a token for {self.repository}, such as in ~/.wf/.env")
        self.run = os.environ["WF_RUN_ID"]
        self.branches = f"wf/issue-{self.number}-"
        self.branch = self.branches + self.run[:8]
        self.base = os.environ.get("BASE_BRANCH", "").removeprefix("origin/")

    def exchange(self, method, path, body=None):
        """The reply and its headers. Only reading is tried again: a write may have arrived."""
        headers = {"Authorization": f"token {self.token}", "Content-Type": "application/json", "User-Agent": "wf"}
        request = Request(f"{self.api}/{path}", body and json.dumps(body).encode(), headers, method=method)
        for delay in (0, 2, 8) if method == "GET" else (0,):
            time.sleep(delay)
            try:
                with build_opener(NoRedirects).open(request, timeout=60) as reply:
                    return json.load(reply), reply.headers
            except HTTPError as error:
                problem = f"{error.code} {error.read(300).decode(errors='replace').strip()}"
                if error.code < 500:
                    break
            except (OSError, HTTPException, ValueError) as error:
                problem = error
        sys.exit(f"{method} {request.full_url} failed: {problem}")

    def call(self, method, path, body=None):
        return self.exchange(method, path, body)[0]

    def each(self, path, field=None, **query):
        for page in count(1):
            reply, headers = self.exchange("GET", f"{path}?{urlencode(dict(query, page=page, per_page=100, limit=50))}")
            items = (reply[field] if field else reply) or []
            yield from items
            # Gitea does not send `Link` with a commit's statuses, so those are read until a page is empty.
            if not items or not ('rel="next"' in headers.get("Link", "") or (field and not self.is_github)):
                return

    def git(self, *args):
        """Runs in an empty repository that borrows the checkout's objects, and so has none of its hooks or config."""
        login = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        settings = {
            f"http.{self.repository}.git.extraHeader": f"Authorization: Basic {login}",
            "http.followRedirects": "false",
            "core.hooksPath": os.devnull,
            "credential.helper": "",
        }
        objects, shallow = (os.path.abspath(git("rev-parse", "--git-path", name)) for name in ("objects", "shallow"))
        with tempfile.TemporaryDirectory() as empty:
            git("init", "--bare", "--template=", f"--object-format={git('rev-parse', '--show-object-format')}", empty)
            if os.path.exists(shallow):
                shutil.copy(shallow, empty)
            env = dict(os.environ, GIT_DIR=empty, GIT_OBJECT_DIRECTORY=objects, GIT_TERMINAL_PROMPT="0")
            env["GIT_CONFIG_COUNT"] = str(len(settings))
            for index, (key, value) in enumerate(settings.items()):
                env[f"GIT_CONFIG_KEY_{index}"], env[f"GIT_CONFIG_VALUE_{index}"] = key, value
            return git(*args, env=env)

    def tip(self, branch):
        """Empty if the forge has no such branch."""
        return self.git("ls-remote", f"{self.repository}.git", f"refs/heads/{branch}").partition("\t")[0]

    def pull_requests(self, **query):
        """Each with its branch. They come newest first, and none that matters is older than the issue, or a fork's."""
        for pull in takewhile(lambda pull: pull["number"] > self.number, self.each("pulls", **query)):
            if (pull["head"]["repo"] or {}).get("id") == pull["base"]["repo"]["id"]:
                yield pull["head"]["label"].rpartition(":")[2], pull

    def pull_request(self):
        found = self.pull_requests(state="all", head=f"{self.owner}:{self.branch}")
        return next((pull for branch, pull in found if branch == self.branch), None)

    def checks(self, commit):
        """The name, state and details of each status and check run, as it was last reported."""
        found = []
        for status in self.each(f"commits/{commit}/status", "statuses"):
            state = status["state" if self.is_github else "status"]
            found.append((status["context"], state, [status.get("description"), status.get("target_url")]))
        for run in self.each(f"commits/{commit}/check-runs", "check_runs") if self.is_github else ():
            state = run["conclusion"] if run["status"] == "completed" else "pending"
            output = [(run.get("output") or {}).get(part) for part in ("title", "summary", "text")]
            found.append((run["name"], state, [run.get("html_url"), *output]))
        return [
            (name, STATES.get(state, "failed"), "\n".join(filter(None, [state, *details]))[:4000])
            for name, state, details in found
        ]


def web_address(remote):
    """From any of the ways to write a remote. One for SSH is taken to be served by HTTPS on the same host."""
    parts = urlsplit(re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", remote))
    if parts.scheme != "ssh" and "@" in parts.netloc and (parts.password or len(parts.username) > 30):
        sys.exit("The repository's address holds a credential, which agents could read. Take it out.")
    host = parts.netloc.rpartition("@")[2]
    site = f"https://{parts.hostname}" if parts.scheme == "ssh" else f"{parts.scheme}://{host}"
    address = site + parts.path.rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~-]+){2,}", address, re.ASCII):
        sys.exit("The repository's web address is not known. Pass --input repository=https://HOST/OWNER/NAME")
    return address


def published_start(forge):
    """HEAD, provided that a push on top of it would publish nothing else."""
    start, tip = git("rev-parse", "HEAD"), forge.tip(forge.base)
    if not tip:
        sys.exit(f"{forge.repository} has no branch '{forge.base}'. Name the one to merge into with --base.")
    bases = (tip, f"refs/remotes/origin/{forge.base}")
    if all(git("merge-base", "--is-ancestor", start, base, check=False) is None for base in bases):
        sys.exit(
            f"HEAD has commits that '{forge.base}' on the forge lacks. Push them, or run with --base origin/BRANCH."
        )
    return start


def read(number, repository):
    if not re.search(r"^\s*[^#\s]", os.environ["INPUTS_VERIFY"], re.MULTILINE):
        sys.exit("The verify command is empty.")
    url = f"{web_address(repository or git('config', 'remote.origin.url', check=False) or '')}/issues/{int(number)}"
    forge = Forge(url)
    issue = forge.call("GET", f"issues/{forge.number}")
    if issue.get("pull_request") or issue["state"] != "open":
        sys.exit(f"{url} is not an open issue.")
    for branch, pull in forge.pull_requests(state="open"):
        if branch.startswith(forge.branches) and branch != forge.branch:
            sys.exit(f"Another run has opened {pull['html_url']} for this issue. Resume that run, or close it.")
    text = f"{issue['title']}\n\n{issue['body'] or ''}"
    return {"url": url, "start": published_start(forge), "text": inert(text, "issue")}


def inert(text, tag):
    """Text that cannot close the tag in which a prompt holds it."""
    return re.sub(rf"<(?=\s*/\s*{tag})", "&lt;", text, flags=re.IGNORECASE)


def pushed(forge):
    commit = forge.tip(forge.branch)
    found = forge.checks(commit) if commit else []
    failures = "\n\n".join(f"{name}: {details}" for name, state, details in found if state == "failed")
    return {"commit": commit, "failures": inert(failures, "failed_checks")}


def push(forge, commit):
    """Never by force, so a commit that a person added is not lost."""
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
        sys.exit("There is no accepted commit to push.")
    forge.git("push", f"{forge.repository}.git", f"{commit}:refs/heads/{forge.branch}")
    return forge.branch


def open_pull_request(forge, commit):
    pull = forge.pull_request()
    if pull is None:
        subject, _, summary = forge.git("log", "-1", "--format=%B", commit).partition("\n")
        # As a code block, an agent's words can mention nobody, load no image and close no other issue.
        lines = (line for paragraph in summary.strip().splitlines() for line in textwrap.wrap(paragraph, 90) or [""])
        body = f"Closes #{forge.number}. In the words of the agent that built it:\n\n    " + "\n    ".join(lines)
        wanted = {"title": subject[:200], "body": body[:60_000], "head": forge.branch, "base": forge.base}
        pull = forge.call("POST", "pulls", wanted)
    if pull["state"] != "open":
        sys.exit(f"{pull['html_url']} has been closed or merged. Reopen it to go on.")
    return {"url": pull["html_url"], "at": time.time()}


def checks(forge, commit, previous):
    """A check that failed on the previous push has to pass on this one. Its absence, or a skip, is no mending."""
    found = forge.checks(commit)
    states = {state for _, state, _ in found}
    for name, state, _ in forge.checks(previous) if previous else ():
        now = {state for other, state, _ in found if other == name}
        if state == "failed" and now <= {"skipped"}:
            states.add("failed" if now else "pending")
    state = next((each for each in ("pending", "failed", "passed") if each in states), "none")
    return {"state": state, "checks": [f"{name}: {state}" for name, state, _ in found]}


def settled(forge, commit, previous, since):
    """Good news counts only after the grace, since a quick check can pass before a slow one has appeared."""
    state = checks(forge, commit, previous)["state"]
    if state == "pending" or (state != "failed" and time.time() < float(since) + int(os.environ["INPUTS_GRACE"])):
        sys.exit("The checks have not all finished.")
    return state


def comment(forge, state):
    pull = forge.pull_request() or sys.exit("This run's pull request is gone.")
    text, mark = f"Opened {pull['html_url']} for this issue. {VERDICTS[state]}", f"<!-- wf run {forge.run} -->"
    body = {"body": f"{text}\n\n{mark}"}
    comments = f"issues/{forge.number}/comments"
    earlier = next((each for each in forge.each(comments) if mark in (each["body"] or "")), None)
    if earlier is None:
        forge.call("POST", comments, body)
    elif earlier["body"] != body["body"]:
        forge.call("PATCH", f"issues/comments/{earlier['id']}", body)
    return text


COMMANDS = {
    "pushed": pushed,
    "push": push,
    "open": open_pull_request,
    "settled": settled,
    "checks": checks,
    "comment": comment,
}


def main(command=None, *args):
    if command is None:
        return os.path.abspath(__file__)
    return read(*args) if command == "read" else COMMANDS[command](Forge(args[0]), *args[1:])


if __name__ == "__main__":
    result = main(*sys.argv[1:])
    print(result if isinstance(result, str) else json.dumps(result))
