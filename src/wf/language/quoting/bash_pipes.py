"""Finds the pipelines that end in `tee` or `tail`, whose status says nothing of the command that feeds them."""

import re
from collections.abc import Iterator

from wf.language.quoting.bash_outline import outline

# A name directly before `)` is one choice of a `case` or a regular expression.
_LAST_STAGE = re.compile(
    r"(?<![|>])\|&?\s*(?:sudo[ \t]+)?(?:[\w/]*/)?(tee|tail)(?![^\s;&<>])(?![ \t]*\))"
    r"(?:[<>]&|&>|[^;&|)\n])*+(?!\|(?!\|)|\|\|\s*(?:true|:)(?![^\s;&|)]))"
)
_PIPEFAIL = re.compile(r"([-+])\w*o[ \t]+pipefail")
_ASSIGNED = re.compile(r'(?<![^\s;&|(])\w+="?$')


def pipes_that_hide_a_status(script: str) -> Iterator[tuple[int, int]]:
    """The start and end of each such `tee` or `tail`, unless `pipefail`, `PIPESTATUS` or `|| true` deals with it."""
    root = outline(script).root
    switches = [found for found in _PIPEFAIL.finditer(script) if root.path_to(found.start())[-1].kind == "code"]
    regions = [root]
    for region in regions:
        regions += region.children
        line_so_far = script[script.rfind("\n", 0, region.start) + 1 : region.start]
        # Only an assignment takes on the status of a substitution, so elsewhere `pipefail` would change nothing.
        if region.kind != "code" or not (region is root or _ASSIGNED.search(line_so_far)):
            continue
        for stage in _LAST_STAGE.finditer(region.flat):
            start, end = (region.inside + offset for offset in stage.span(1))
            signs = [switch[1] for switch in switches if switch.start() < start]
            if signs[-1:] != ["-"] and "PIPESTATUS" not in script[end:]:
                yield start, end
