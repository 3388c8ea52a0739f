"""A scratch project to compile workflows in."""

from textwrap import dedent

from wf.language.compiler import compile_target
from wf.language.places import Places
from wf.providers.catalog import capabilities


class Folder:
    def __init__(self, path, home):
        self.path, self.home = path, home
        self.places = Places(str(path), str(path), str(home / ".wf"))

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    def target(self, target, *overrides):
        return compile_target(str(target), self.places, capabilities, *overrides)

    def compile(self, text, name="my.yaml"):
        return self.target(self.write(name, text))

    def plan(self, text, name="my.yaml"):
        return self.compile(text, name).require()

    def nodes(self, text, name="my.yaml"):
        return self.plan(text, name).graph.nodes

    def problems(self, text, name="my.yaml"):
        return [(found.severity, found.code) for found in self.compile(text, name).diagnostics]
