"""Says which key would allow what the sandbox refused, going by what a failed node printed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from wf.host.sandbox.policy import Access, Policy, within

_REFUSED = re.compile(r"permission denied|read-only file|not permitted|resource busy|EACCES|EROFS|EPERM", re.IGNORECASE)
# Under bubblewrap, a hidden folder looks empty.
_MISSING = re.compile(r"no such file|ENOENT|cannot connect", re.IGNORECASE)
_OFFLINE = re.compile(
    r"network is unreachable|could(n't| not) (resolve|connect)|name resolution|ENETUNREACH|EAI_AGAIN", re.IGNORECASE
)
_PATHS = (
    re.compile(r"""['"‘`]([^'"’`\n]*/[^'"’`\n]*)['"’`]"""),
    re.compile(r"(?:^|(?<=: ))(~?/[^:\n]+|[^\s:]+)(?=: (?:Perm|Read-only|No such|Operation))"),
    re.compile(r"(?:(?<=\s)|(?<=://))((?:~?/|\.git/)[^\s:'\"]+)"),
)
_OWN_HINT = re.compile(r"^The sandbox (?:hides|keeps) .{1,1000} add it to `[\w.]+`\.$", re.MULTILINE)
"""As a file tool gives it."""
_MOST_HINTS = 5
_MOST_CHARACTERS = 100_000


def hints(
    policy: Policy,
    output: str,
    *,
    refused_hosts: Iterable[str] = (),
    withheld: Iterable[str] = (),
    frozen: Mapping[str, str] | None = None,
) -> list[str]:
    """`withheld` names the secret variables that the node did not get. A path that the policy allows gets no hint."""
    output = output[-_MOST_CHARACTERS:]
    found = [hint for line in output.splitlines() for hint in _about_files(policy, line[:2000], frozen or {})]
    found += _OWN_HINT.findall(output)
    hosts = [
        f"The sandbox refused {host}. To allow it, add it to `sandbox.network.allowedDomains`."
        for host in refused_hosts
    ]
    if not hosts and policy.domains is not None and _OFFLINE.search(output):
        hosts = ["The sandbox closes the network. To allow a host, add it to `sandbox.network.allowedDomains`."]
    named = [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", output)]
    variables = [f"The sandbox withheld {name}. To pass it, add `secrets: [{name}]` to the node." for name in named]
    return [hint for kind in (found, hosts, variables) for hint in list(dict.fromkeys(kind))[:_MOST_HINTS]]


def about_path(policy: Policy, path: str) -> str | None:
    """None if the policy allows everything there."""
    real = os.path.realpath(os.path.join(policy.checkout, path))
    access = policy.access(real)
    if access is Access.HIDDEN:
        return f"The sandbox hides {real}. To allow reading it, add it to `sandbox.filesystem.allowRead`."
    if access is Access.READ:
        real = next((each for each in policy.protected if within(real, [each])), real)
        return f"The sandbox keeps {real} read-only. To allow writing it, add it to `sandbox.filesystem.allowWrite`."
    return None


def about_frozen(folder: str, cause: str) -> str:
    return f"Landlock cannot let new files be made directly in {folder}, since it holds {cause}. Bubblewrap can."


def _about_files(policy: Policy, line: str, frozen: Mapping[str, str]) -> Iterator[str]:
    is_refusal = _REFUSED.search(line)
    if "\0" in line or not (is_refusal or _MISSING.search(line)):
        return
    for path in next(filter(None, (pattern.findall(line) for pattern in _PATHS)), ()):
        real = os.path.realpath(os.path.join(policy.checkout, os.path.expanduser(path)))
        if not is_refusal and (policy.may_read(real) or not os.path.exists(real)):
            continue
        if hint := about_path(policy, real):
            yield hint
        elif (folder := os.path.dirname(real)) in frozen:
            yield about_frozen(folder, frozen[folder])
