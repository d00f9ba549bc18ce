"""Put changed texts into a JSON or YAML document."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from . import tree
from .entry import Changes, entries_of, other_locales
from .splicing import Splice, newline_of, spliced
from .tree import Member, Node, Section

# What is no string when it has no quotes: a number or a boolean, and a Ruby symbol.
_LITERALS = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?"), re.compile(r":[a-z_]+")
_BREAKS = "\n\r\x85\u2028\u2029"  # as YAML's parser has them
_REST_OF_LINE = re.compile(f"[^{_BREAKS}]*")
_STEP_END = re.compile(r"[.\[]")

# Spells a value: in brackets on one line if the indentation is None, and otherwise over several lines.
Dump = Callable[[Any, str | None], str]


def edit(document: str, roots: list[Node], locale: str | None, changes: Changes, dump: Dump) -> str:
    sections = [section for root in roots for section in tree.sections(root, locale)]
    editor = _Editor(document, dump, changes, sections)
    splices = [splice for section in sections for splice in editor.section(section)]
    known = {section.locale for section in sections}
    if others := tree.build([entry for entry in entries_of(changes) if entry.locale not in known]):
        if any(section.is_root for section in sections):
            raise other_locales()
        splices.append(editor.appended(roots[-1], others))
    return spliced(document, splices)


def retarget(document: str, roots: list[Node], locale: str | None, new: str, dump: Dump) -> str:
    splices = []
    for root in roots:
        if stated := root.get("@@locale"):
            splices.append((stated.start, stated.end, dump(new.replace("-", "_"), None)))
        elif not any(section.is_root for section in tree.sections(root, locale)):
            for name, start, _ in root.members:
                end = document.index(name, start) + len(name) + (document[start] in "'\"")
                splices.append((start, end, dump(new, None)))
    return spliced(document, splices)


def break_before(document: str, position: int) -> str:
    """The line break that ends just there, if one does."""
    return next((each for each in ("\r\n", *_BREAKS) if document.endswith(each, 0, position)), "")


@dataclass
class _Edit:
    splices: list[Splice]
    gone: bool = False  # no text is left in the value, so its parent may drop it


class _Editor:
    def __init__(self, document: str, dump: Dump, changes: Changes, sections: list[Section]) -> None:
        self.document, self.dump, self.changes = document, dump, changes
        self.newline = newline_of(document)
        self.step = match[1] if (match := re.search(r"[\r\n]([ \t]+)[^\s#]", document)) else "  "
        self.new: dict[int, dict[Any, Any]] = defaultdict(dict)  # by the id of a node, what is to be added to it
        for locale in {section.locale for section in sections}:
            self._place_new_keys([section for section in sections if section.locale == locale])

    def _place_new_keys(self, sections: list[Section]) -> None:
        """Each goes into the deepest collection that its path names, nested as the file's own keys are."""
        last = sections[-1]
        nodes = {key: node for section in sections for key, node in _descendants(None, section.node)}
        is_flat = all(node.kind is str for node in nodes.values()) and any("." in key for key in nodes)
        groups: dict[tuple[str | None, str], dict[str, str]] = defaultdict(dict)
        for key, locale, text in entries_of(self.changes):
            if locale != last.locale or (key in nodes and (last.text_field or nodes[key].kind is str)):
                continue
            if last.text_field:
                if key not in nodes and key.rpartition(".")[0] not in nodes:  # or it names a field of a record
                    self.new[id(last.node)][key] = {last.text_field: text}
                continue
            cuts = (match.start() for match in reversed([*re.finditer(r"\.", key)]))
            parent = next((key[:cut] for cut in cuts if key[:cut] in nodes and nodes[key[:cut]].kind is dict), None)
            rest = key if parent is None else key[len(parent) + 1 :]
            groups[parent, _STEP_END.split(rest)[0]][rest] = text
        for (parent, name), texts in groups.items():
            node = last.node if parent is None else nodes[parent]
            taken, value = nodes.get(name if parent is None else f"{parent}.{name}"), tree.nested(texts)
            if is_flat or not value:
                self.new[id(node)] |= texts
            elif not taken:
                self.new[id(node)] |= value
            elif taken.kind is list and isinstance(value[name], list) and not any(value[name][: len(taken.members)]):
                self.new[id(taken)] = dict(list(enumerate(value[name]))[len(taken.members) :])
            else:
                self.new[id(node)] |= texts

    def section(self, section: Section) -> list[Splice]:
        node = section.node
        if node.kind is str:  # a locale with no keys yet
            return [self._replaced(node, self.dump(new, None))] if (new := self.new.get(id(node))) else []
        edits = [_Edit([]) if section.is_metadata(member) else self._key(section, member) for member in node.members]
        edit = self._collection(node, edits)
        return [self._replaced(node, "{}")] if edit.gone else edit.splices

    def _key(self, section: Section, member: Member) -> _Edit:
        value = (section.text_field and member.value.get(section.text_field)) or member.value
        return self._value(member.name, section.locale, value)

    def _value(self, key: str, locale: str, node: Node) -> _Edit:
        if node.kind is not str:
            edits = [self._value(tree.key_of(key, node, name), locale, child) for name, _, child in node.members]
            return self._collection(node, edits)
        text = self.changes.get((key, locale))
        if not text:
            return _Edit([], gone=text is not None)
        old = self.document[node.start : node.end]
        keeps_type = any(literal.fullmatch(old) and literal.fullmatch(text) for literal in _LITERALS)
        return _Edit([self._replaced(node, text if keeps_type else self.dump(text, None))])

    def _collection(self, node: Node, edits: list[_Edit]) -> _Edit:
        new, pairs = self.new.get(id(node)), list(zip(node.members, edits, strict=True))
        splices = [splice for edit in edits for splice in edit.splices]
        if not new and not any(edit.gone for edit in edits):
            return _Edit(splices)
        if node.kind is list:  # its items keep their positions
            kept = (member.value for member, edit in pairs if not edit.gone)
            if not (new or splices) and all(item.kind is str and item.text is None for item in kept):
                return _Edit([], gone=True)
            splices += [self._replaced(member.value, "null") for member, edit in pairs if edit.gone]
            return _Edit([*splices, self.appended(node, list(new.values()))] if new else splices)
        if all(edit.gone for edit in edits):
            if not new:
                return _Edit([], gone=True)
            if edits:
                return _Edit([(node.members[0].start, node.members[-1].value.end, self._spelled(node, new))])
        splices += self._removals(node, [edit.gone for edit in edits])
        return _Edit([*splices, self.appended(node, new)] if new else splices)

    def _replaced(self, node: Node, source: str) -> Splice:
        if self.document.startswith("#", node.end):  # a comment may touch a quote, but not a plain text
            source += " "
        return node.start, node.end, " " + source if node.start == node.end else source

    def _removals(self, node: Node, gone: list[bool]) -> Iterator[Splice]:
        first_kept = gone.index(False) if gone else 0
        for index, (_, start, value) in enumerate(node.members):
            if index < first_kept:
                yield start, node.members[index + 1].start, ""
            elif gone[index] and node.bracketed:
                yield node.members[index - 1].value.end, value.end, ""
            elif gone[index]:
                yield start - len(self._space_before(start)), self._line_end(value.end), ""

    def appended(self, node: Node, new: dict[str, Any] | list[Any]) -> Splice:
        if not node.members:
            return self._replaced(node, self.dump(new, None))
        end = node.members[-1].value.end
        end, comma = (end, ",") if node.bracketed else (self._line_end(end), "")
        return end, end, comma + self._lead(node) + self._spelled(node, new)

    def _spelled(self, node: Node, new: dict[str, Any] | list[Any]) -> str:
        """As members of this collection."""
        lead = self._lead(node)
        if not node.bracketed:
            return self.dump(new, self.step).replace("\n", lead)
        if self.newline not in lead or (lines := self.dump(new, self.step))[0] not in "{[":
            return self.dump(new, None)[1:-1]
        return lines[1:-1].strip().replace("\n" + self.step, lead)

    def _lead(self, node: Node) -> str:
        """The space that goes before a member."""
        if node.bracketed:
            return self._space_before(node.members[0].start) or " "
        start = node.start if node.kind is list else node.members[0].start
        line_start = 0
        for line_break in _BREAKS:
            line_start = max(line_start, self.document.rfind(line_break, line_start, start) + 1)
        return self.newline + " " * (start - line_start)

    def _space_before(self, position: int) -> str:
        """Back to the end of the line before, at most."""
        start = position
        while self.document[start - 1] in " \t":
            start -= 1
        return break_before(self.document, start) + self.document[start:position]

    def _line_end(self, position: int) -> int:
        match = _REST_OF_LINE.match(self.document, position)
        return match.end() if match else position


def _descendants(key: str | None, node: Node) -> Iterator[tuple[str, Node]]:
    for name, _, child in node.members:
        child_key = name if key is None else tree.key_of(key, node, name)
        yield child_key, child
        yield from _descendants(child_key, child)
