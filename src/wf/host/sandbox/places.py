"""Where programs usually keep credentials and sockets, and which variables carry or lead to secrets."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from wf.host.secrets import is_secret

# An entry counts only if the variable that it starts with is set. The XDG folders also count at their usual places.
_XDG = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
_XDG |= {"XDG_CACHE_HOME": ".cache"}

CREDENTIALS = (
    *("~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.netrc", "$NETRC", "~/.password-store", "$XDG_DATA_HOME/keyrings"),
    *("~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure", "$AZURE_CONFIG_DIR"),
    *("$XDG_CONFIG_HOME/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.boto", "~/.s3cfg"),
    *("~/.kube", "$KUBECONFIG", "~/.oci", "~/.fly", "$XDG_CONFIG_HOME/doctl", "$XDG_CONFIG_HOME/rclone"),
    *("~/.vault-token", "~/.terraformrc", "~/.terraform.d/credentials.tfrc.json", "~/.pulumi/credentials.json"),
    *("$XDG_CONFIG_HOME/gh", "$GH_CONFIG_DIR", "$XDG_CONFIG_HOME/hub", "$XDG_CONFIG_HOME/glab-cli"),
    *("~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "$XDG_CONFIG_HOME/op", "$XDG_CONFIG_HOME/sops"),
    *("~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.yarnrc.yml", "~/.pypirc"),
    *("$XDG_DATA_HOME/uv/credentials", "$XDG_CONFIG_HOME/pypoetry/auth.toml", "~/.gem/credentials"),
    *("~/.cargo/credentials", "~/.cargo/credentials.toml", "$XDG_CACHE_HOME/huggingface/token"),
    *("$XDG_CACHE_HOME/huggingface/stored_tokens", "~/.docker", "$DOCKER_CONFIG", "~/.pgpass", "~/.my.cnf"),
    *("$XDG_CONFIG_HOME/containers/auth.json", "~/.bash_history", "~/.zsh_history", "/run/secrets", "/etc/shadow"),
    *("~/.mozilla", "$XDG_CONFIG_HOME/google-chrome", "$XDG_CONFIG_HOME/chromium", "~/Library/Keychains"),
    *("~/.wf", "~/.archon/.env", "$XDG_CONFIG_HOME/anthropic", "$XDG_CONFIG_HOME/github-copilot"),
)
# Whoever reaches one of these can use a key, or start a process outside the sandbox.
SOCKETS = (
    *("$SSH_AUTH_SOCK", "~/.1password", "~/.git-credential-cache", "$XDG_CACHE_HOME/git/credential"),
    *("/run/docker.sock", "/var/run/docker.sock", "$DOCKER_HOST", "/run/containerd", "/run/podman", "~/.colima"),
    *("$XDG_RUNTIME_DIR", "/run/user/{uid}", "/run/dbus", "/run/systemd/private", "/run/snapd.socket"),
    *("/tmp/tmux-{uid}", "$TMUX_TMPDIR/tmux-{uid}", "$TMUX", "/run/screen", "/tmp/.X11-unix"),
)
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "$TMPDIR")
SKILLS = ("~/.claude/skills", "~/.codex/skills")

_LEADS_TO_A_SECRET = ("SSH_AUTH_SOCK", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "TMUX")
_URL_WITH_PASSWORD = re.compile(r"\w://[^/\s:@]*:[^/\s@]+@")


def expand(entries: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """The absolute paths that these entries stand for, whether they exist or not."""
    paths = []
    for entry in entries:
        start, slash, rest = entry.format(uid=os.getuid()).partition("/")
        paths += [root + slash + rest for root in _roots(start, env)]
    return [os.path.normpath(path) for path in dict.fromkeys(paths) if os.path.isabs(path)]


def _roots(start: str, env: Mapping[str, str]) -> list[str]:
    if not start.startswith("$"):
        return [home_of(env) if start else ""]
    name = start[1:]
    # KUBECONFIG is a list, DOCKER_HOST a URL, and TMUX a path followed by numbers.
    value = env.get(name, "").removeprefix("unix://")
    given = value.split(",")[:1] if name == "TMUX" else value.split(os.pathsep)
    return [root for root in given if os.path.isabs(root)] + ([f"{home_of(env)}/{_XDG[name]}"] if name in _XDG else [])


def home_of(env: Mapping[str, str]) -> str:
    return os.path.abspath(env.get("HOME") or os.path.expanduser("~"))


def without_secrets(env: Mapping[str, str], keep: Collection[str] = ()) -> dict[str, str]:
    return {name: value for name, value in env.items() if name in keep or not holds_secret(name, value)}


def holds_secret(name: str, value: str) -> bool:
    # Without its proxy a process has no network at all.
    has_password = bool(_URL_WITH_PASSWORD.search(value)) and not name.upper().endswith("_PROXY")
    return is_secret(name) or name in _LEADS_TO_A_SECRET or has_password
