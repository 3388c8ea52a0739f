"""What the checkout looked like at one moment."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Discriminator
from typing_extensions import TypedDict

from wf.records.parts.scalars import Timestamp, doc

SampledAt: TypeAlias = Annotated[Timestamp, doc("When the checkout was read.")]


class ArtifactPointer(TypedDict):
    """A file among a run's artifacts."""

    type: Literal["archon_artifact"]
    run_id: Annotated[str, doc("The run that holds the file.")]
    path: Annotated[str, doc("Relative to that run's artifacts directory.")]


class Manifest(TypedDict):
    """The file that lists the differing paths, which keeps file names out of events."""

    pointer: ArtifactPointer
    sha256: Annotated[str, doc("The digest of the manifest's bytes.")]
    entries: Annotated[int, doc("How many paths it lists.")]


class CleanWorktree(TypedDict):
    """Nothing differs from the commit."""

    status: Literal["clean"]


class DirtyWorktree(TypedDict):
    """Some paths differ from the commit."""

    status: Literal["dirty"]
    content: Annotated[Literal["complete", "incomplete"], doc("Whether every differing path could be hashed.")]
    staged: Annotated[int, doc("Paths changed in the index.")]
    unstaged: Annotated[int, doc("Paths changed since the index. One path can also count as staged.")]
    untracked: Annotated[int, doc("Paths that git neither tracks nor ignores.")]
    manifest: Manifest


class GitCheckout(TypedDict):
    """A git repository."""

    kind: Literal["git"]
    sampledAt: SampledAt
    commit: Annotated[str | None, doc("HEAD; null before the first commit.")]
    tree: Annotated[str | None, doc("That commit's tree; null before the first commit.")]
    worktree: Annotated[CleanWorktree | DirtyWorktree, Discriminator("status")]
    cutFromCommit: NotRequired[Annotated[str, doc("Where the branch began, if wf created it.")]]


class PlainDirectory(TypedDict):
    """A directory outside any git repository."""

    kind: Literal["not_git"]
    sampledAt: SampledAt


class UnreadCheckout(TypedDict):
    """A checkout that could not be read."""

    kind: Literal["unavailable"]
    sampledAt: SampledAt
    reason: Annotated[
        Literal["git_failed", "unsupported_backend", "probe_failed"],
        doc("A git command failed, the repository is out of reach, or it is unclear whether there is one."),
    ]


CheckoutObservation: TypeAlias = Annotated[GitCheckout | PlainDirectory | UnreadCheckout, Discriminator("kind")]
