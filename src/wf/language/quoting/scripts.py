"""Rewrites the references in inline Python and TypeScript.

In an expression a reference becomes `_wf_value(n)`, and in a literal that can interpolate, `_wf_text(n)`. Any other
literal gets a marker and is wrapped in `_wf_fill(...)`, so the language itself still reads its prefix and escapes.
"""

import re
from collections.abc import Sequence
from typing import Literal, NoReturn

from tree_sitter import Language, Node, Parser

from wf.language.quoting.program import marker_prefix
from wf.language.quoting.slots import Edit, SlotTable, Span, UnjudgeablePositionError, apply_edits, is_escaped

_NAMING_FIELDS = ("attribute", "name", "alias")
_FIXED_TYPESCRIPT_STRINGS = ("import_statement", "import_require_clause", "literal_type", "enum_assignment")


def rewrite_script(
    language: Literal["python", "typescript"], written: str, spans: Sequence[Span], table: SlotTable
) -> str:
    rewriter = _Python(written, table) if language == "python" else _TypeScript(written, table)
    # One byte for each character keeps the parser's offsets equal to ours, and a reference reads as an identifier.
    masked = apply_edits(written, [(start, end, "_" * (end - start)) for start, end, _ in spans])
    root = Parser(rewriter.grammar()).parse(re.sub(r"[^\x01-\x7f]", "_", masked).encode()).root_node
    for span in spans:
        rewriter.place(root.descendant_for_byte_range(span[0], span[1]) or root, span)
    return apply_edits(written, rewriter.edits)


def _ancestor(node: Node | None, *types: str) -> Node | None:
    """The nearest node of one of the types, starting with `node` itself."""
    while node is not None and node.type not in types:
        node = node.parent
    return node


def _is_field(node: Node, *fields: str) -> bool:
    parent = node.parent
    return parent is not None and any(parent.child_by_field_name(field) == node for field in fields)


class _Rewriter:
    def __init__(self, written: str, table: SlotTable) -> None:
        self.written = written
        self.table = table
        self.edits: list[Edit] = []
        self._marker = marker_prefix(written)
        self._wrapped: set[int] = set()

    def replace(self, span: Span, before: str, after: str) -> None:
        self.edits.append((span[0], span[1], f"{before}{self.table.index(span[2])}{after}"))

    def expression(self, node: Node, span: Span) -> None:
        is_whole = node.type in ("identifier", "ERROR") and node.byte_range == span[:2]
        if not is_whole or _is_field(node, *_NAMING_FIELDS):
            self.refuse(span, "is used as a name or as part of one", "write it as a whole expression or in a string")
        self.replace(span, "_wf_value(", ")")

    def fill(self, literal: Node, span: Span, before: str = "", after: str = "") -> None:
        self.mark(span)
        self.wrap(literal, f"{before}_wf_fill(", f"){after}")

    def mark(self, span: Span) -> None:
        self.replace(span, self._marker, "@")

    def wrap(self, literal: Node, before: str, after: str) -> None:
        start, end = literal.byte_range
        if start not in self._wrapped:
            self._wrapped.add(start)
            gap = " " if self.written[start - 1 : start].isalpha() else ""
            self.edits += [(start, start, gap + before), (end, end, after)]

    def refuse(self, span: Span, problem: str, fix: str) -> NoReturn:
        raise UnjudgeablePositionError(span[0], f"{self.written[span[0] : span[1]]} {problem}: {fix}")


class _Python(_Rewriter):
    def grammar(self) -> Language:
        import tree_sitter_python

        return Language(tree_sitter_python.language())

    def place(self, node: Node, span: Span) -> None:
        if node.type == "comment":
            return
        if _ancestor(node, "case_pattern"):
            self.refuse(span, "is in a `case` pattern, which must be constant", "compare it in a guard: `case x if`")
        holder = _ancestor(node, "string", "interpolation", "format_specifier", "format_expression")
        if holder is None or holder.type in ("interpolation", "format_expression"):
            self.expression(node, span)
        elif holder.type == "format_specifier" or self._interpolates(holder):
            self.replace(span, "{_wf_text(", ")}")
        else:
            self._plain_string(holder, span)

    def _plain_string(self, string: Node, span: Span) -> None:
        literal = string.parent if string.parent and string.parent.type == "concatenated_string" else string
        parts = [child for child in literal.children if child.type == "string"]
        if not any(map(self._interpolates, parts)):
            if not self._precedes_future_import(literal):
                self.fill(literal, span)
            return
        # What an f-string interpolates must not be searched for markers, so the parts are filled singly and added up.
        self.mark(span)
        for part in parts:
            before, after = "(" if part == parts[0] else "+", ")" if part == parts[-1] else ""
            self.wrap(part, *((before, after) if self._interpolates(part) else (f"{before}_wf_fill(", f"){after}")))

    def _interpolates(self, string: Node) -> bool:
        prefix = self.written[slice(*string.children[0].byte_range)].lower()
        return "f" in prefix or "t" in prefix

    def _precedes_future_import(self, literal: Node) -> bool:
        """Such a docstring has to stay a plain literal, so it counts as a comment."""
        following = literal.parent.next_named_sibling if literal.parent else None
        while following is not None and following.type == "comment":
            following = following.next_named_sibling
        return following is not None and following.type == "future_import_statement"


class _TypeScript(_Rewriter):
    def grammar(self) -> Language:
        import tree_sitter_typescript

        return Language(tree_sitter_typescript.language_typescript())

    def place(self, node: Node, span: Span) -> None:
        if node.type in ("comment", "hash_bang_line"):
            return
        holder = _ancestor(node, "string", "template_string", "template_substitution", "regex")
        escaped = is_escaped(self.written, span[0])
        if holder is None or holder.type == "template_substitution":
            self.expression(node, span)
        elif escaped and self._is_raw(holder):
            # The backslash is text here, but it would still switch off a `${` that follows it.
            self.replace((span[0] - 1, span[1], span[2]), '${"\\\\" + _wf_text(', ")}")
        elif escaped:
            return
        elif holder.type == "template_string":
            self.replace(span, "${_wf_text(", ")}")
        elif holder.type == "regex":
            self.refuse(span, "is in a regular expression literal", "build it with `new RegExp(...)` from a string")
        else:
            self._string(holder, span)

    def _string(self, string: Node, span: Span) -> None:
        if _is_field(string, "source") or (string.parent and string.parent.type in _FIXED_TYPESCRIPT_STRINGS):
            self.refuse(span, "is in a string that must be constant", "use a variable, or `await import(...)`")
        if _is_field(string, "key", "name"):
            self.fill(string, span, "[", "]")
        else:
            self.fill(string, span)

    def _is_raw(self, template: Node) -> bool:
        tag = template.prev_sibling
        return tag is not None and self.written[slice(*tag.byte_range)] == "String.raw"
