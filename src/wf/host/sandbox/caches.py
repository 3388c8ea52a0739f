"""The caches that confined work may fill.

Some of the user's hold code that later runs unconfined: the shell's completions, pre-commit's hooks, what `npx` and
`uvx` fetched, and the files that uv links into every environment, wf's included. Those are read-only, and every tool
that can be told where to keep its cache is sent to one that only sandboxes use.
"""

import glob
import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from wf.host.sandbox.places import expand
from wf.host.sandbox.policy import Policy, within

# Each variable that moves a cache, with the usual place and the name in the sandboxes' own.
_MOVED = {
    "XDG_CACHE_HOME": ("~/.cache", ""),
    "UV_CACHE_DIR": ("$XDG_CACHE_HOME/uv", "uv"),
    "UV_TOOL_DIR": ("$XDG_DATA_HOME/uv/tools", "uv-tools"),  # `uvx` takes a lock there.
    "PIP_CACHE_DIR": ("$XDG_CACHE_HOME/pip", "pip"),
    "GOCACHE": ("$XDG_CACHE_HOME/go-build", "go-build"),
    "BUN_INSTALL_CACHE_DIR": ("~/.bun/install/cache", "bun"),
    "NPM_CONFIG_CACHE": ("~/.npm", "npm"),
}
_RUN_LATER = tuple(
    f"$XDG_CACHE_HOME/{name}"
    for name in ("uv", "pip", "pipx", "go-build", "pre-commit", "node", "deno", "zsh", "oh-my-zsh", "fish", "nvim")
)
# A project's tests need what was installed in these, so they are shared with the user, as its `.venv` is.
_INSTALLED = tuple(
    f"$XDG_CACHE_HOME/{name}" for name in ("pypoetry", "ms-playwright", "Cypress", "huggingface", "torch")
)
_STORES = (
    *("~/Library/Caches", "~/.yarn/berry", "$XDG_DATA_HOME/pnpm/store", "~/go/pkg", "$GOMODCACHE"),
    *("~/.cargo/registry", "~/.cargo/git", "~/.cargo/.package-cache", "~/.cargo/.global-cache"),
    *("~/.m2/repository", "~/.gradle/caches", "~/.nuget/packages"),
)


def writable_caches(env: Mapping[str, str]) -> list[str]:
    """Makes the sandboxes' own, as nothing inside could."""
    own = _own(env)
    with suppress(OSError):
        os.makedirs(own, exist_ok=True)
    return [own, *expand(["$XDG_CACHE_HOME", *_INSTALLED, *_STORES], env)]


def read_only_caches(env: Mapping[str, str]) -> list[str]:
    """Shells also keep scripts directly in the cache folder."""
    scripts = (path for root in expand(["$XDG_CACHE_HOME"], env) for path in glob.glob(f"{glob.escape(root)}/*.*sh"))
    return [*expand(_RUN_LATER, env), *scripts]


def lead_to_caches(env: Mapping[str, str], policy: Policy, given: Collection[str]) -> dict[str, str]:
    """The variables that send each tool to the sandboxes' cache, unless its usual one is among those `given` to it."""
    own = _own(env)
    if not (os.path.isdir(own) and policy.may_write(own)):
        return {}
    for path in filter(os.path.isdir, expand(_INSTALLED, env)):
        with suppress(OSError):
            os.symlink(path, f"{own}/{os.path.basename(path)}")
    variables = {}
    for variable, (usual, name) in _MOVED.items():
        # npm takes its variable in either case.
        spelled = variable.lower() if variable.lower() in env else variable
        place = env.get(spelled) or expand([usual], env)[0]
        is_given = within(os.path.realpath(place), given) and policy.may_write(place)
        variables[spelled] = place if is_given else os.path.normpath(f"{own}/{name}")
    return variables


def _own(env: Mapping[str, str]) -> str:
    return expand(["$XDG_CACHE_HOME/wf-sandbox"], env)[0]
