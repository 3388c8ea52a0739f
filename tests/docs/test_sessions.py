"""Follows each page that shows a terminal, from top to bottom, as a reader would.

A block whose first line names a file is saved, and a `diff` block edits the file saved last. In a `console` block each
`$` line is run. It must exit 0, or as its `# exits N` says, and print what is shown, where `...` stands for any lines.
"""

import re
import subprocess

import pytest

from tests.docs.pages import PAGES, blocks, name_of
from tests.docs.tutorial_model import answer

SHOWN_FOLDER = "/home/you/demo"
GIT_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
VARYING = {
    r"\b[0-9a-f]{8}\b": "RUN",
    r"\b\d+(\.\d)?m?s\b": "TIME",
    r"\b\d{4}-\d\d-\d\d \d\d:\d\d": "DATE",
    r"(?m)[ ]+$": "",
    r"[ ]+": " ",
}


def steady(text):
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text


def matches(shown, printed):
    lines = (r"(?:.*\n)*" if line == "..." else re.escape(line + "\n") for line in steady(shown).splitlines())
    return re.fullmatch("".join(lines), steady(printed)) is not None


class Reader:
    def __init__(self, project):
        self.project, self.last_saved = project, None

    def follow(self, block):
        if block.file:
            self.last_saved = self.project.write(block.file, block.text)
        elif block.language == "diff":
            self.edit(block)
        elif block.language == "console":
            for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text):
                self.type(block, command, shown)

    def edit(self, block):
        lines = block.text.splitlines(keepends=True)
        before, after = ("".join(line[1:] or "\n" for line in lines if line[0] != mark) for mark in "+-")
        text = self.last_saved.read_text()
        assert text.count(before) == 1, f"{block} does not apply to {self.last_saved.name}"
        self.last_saved.write_text(text.replace(before, after))

    def type(self, block, command, shown):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.project.dir,
            env=self.project.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        printed = done.stdout.replace(str(self.project.dir), SHOWN_FOLDER)
        expected = re.search(r"# exits (\d+)$", command)
        story = f"{block}: $ {command}\n{printed}"
        assert done.returncode == (int(expected[1]) if expected else 0), story
        assert matches(shown, printed), story


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=name_of)
def test_the_commands_print_what_is_shown(page, project):
    (project.home / ".gitconfig").write_text(GIT_CONFIG)
    project.model.load([lambda request: {**answer(request), "repeat": True}])
    reader = Reader(project)
    for block in blocks(page):
        reader.follow(block)


def test_only_ids_times_and_elided_lines_may_differ():
    assert matches("...\nRun 0123abcd: completed (9ms)\n", "started a\nRun ffff0000: completed (1.2s)\n")
    assert not matches("...\nRun 0123abcd: completed (9ms)\n", "Run 0123abcd: failed (9ms)\n")
    assert not matches("one\n", "one\ntwo\n")
