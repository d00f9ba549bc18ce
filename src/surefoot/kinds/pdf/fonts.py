"""The fonts that text is drawn in, and the shaping of a line into glyphs."""

import functools
import itertools
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pymupdf_fonts  # type: ignore[import-untyped]
import uharfbuzz  # type: ignore[import-untyped]
from bidi import algorithm as bidi  # type: ignore[import-untyped]
from fontTools.unicodedata import script  # type: ignore[import-untyped]

from surefoot import Fail

hb: Any = uharfbuzz

_AS_VIEWERS_DO = {"kern": False, "liga": False, "clig": False}
_ANY_SCRIPT = ("Zyyy", "Zinh", "Zzzz")
_RESTRICTED_LICENCE = 0b0010


class Typeface:
    """A font file. All measures are in ems."""

    def __init__(self, content: bytes) -> None:
        self.face = hb.Face(content)
        self.font = hb.Font(self.face)
        self.font.set_variations({"wght": 400})  # the default of a variable font may be its thinnest
        self.em: int = self.face.upem
        self.ink = functools.cache(self._ink)
        self.draws = functools.cache(self._draws)

    def shape(self, text: str, *, right_to_left: bool = False) -> Any:
        buffer = hb.Buffer()
        buffer.add_codepoints(list(map(ord, text)))
        buffer.direction = "rtl" if right_to_left else "ltr"
        buffer.language = "und"  # never the machine's
        buffer.cluster_level = hb.BufferClusterLevel.MONOTONE_CHARACTERS
        buffer.guess_segment_properties()
        hb.shape(self.font, buffer, _AS_VIEWERS_DO)
        return buffer

    def _ink(self, glyph: int) -> tuple[float, float]:
        """How far a glyph reaches below and above the baseline."""
        extents = self.font.get_glyph_extents(glyph)
        return ((extents.y_bearing + extents.height) / self.em, extents.y_bearing / self.em) if extents else (0, 0)

    def _draws(self, character: str) -> bool:
        category = unicodedata.category(character)
        if category in ("Cc", "Cs"):
            return False
        glyphs = [info.codepoint for info in self.shape(character).glyph_infos]
        if not all(glyphs):
            return False
        # A colour emoji has a glyph and no outline. Spaces and joiners need none.
        return category in ("Zs", "Cf", "Mn") or any(map(self._has_outline, glyphs))

    def _has_outline(self, glyph: int) -> bool:
        moves: list[None] = []
        draw = hb.DrawFuncs()
        draw.set_move_to_func(lambda *_: moves.append(None))
        self.font.draw_glyph(glyph, draw, None)
        return bool(moves)


# Noto Sans, and FiraGO for Arabic, Hebrew, Devanagari, Thai and Georgian. Both are under the SIL Open Font License 1.1.
_BUILT_IN = [Typeface(pymupdf_fonts.myfont(name)) for name in ("notos", "figo")]


class Glyph(NamedTuple):
    typeface: Typeface
    id: int
    text: str  # what it stands for when it is copied
    x: float
    y: float


class Line(NamedTuple):
    glyphs: list[Glyph]
    width: float
    bottom: float
    top: float


class _Run(NamedTuple):
    """A stretch of one direction, font and script."""

    level: int
    typeface: Typeface
    text: str


class Fonts:
    def __init__(self, paths: list[Path]) -> None:
        self._typefaces = [*map(_load, paths), *_BUILT_IN]

    def shape(self, text: str, *, right_to_left: bool = False) -> Line:
        """One line of a paragraph that runs in the given direction."""
        glyphs, pen = [], 0.0
        for run in _in_visual_order(self._runs(text, right_to_left)):
            typeface, buffer = run.typeface, run.typeface.shape(run.text, right_to_left=run.level % 2 == 1)
            starts = sorted({info.cluster for info in buffer.glyph_infos})
            texts = {start: run.text[start:end] for start, end in itertools.pairwise([*starts, len(run.text)])}
            for info, position in zip(buffer.glyph_infos, buffer.glyph_positions, strict=True):
                if not info.codepoint:
                    raise _undrawable(run.text[info.cluster])
                x, y = pen + position.x_offset / typeface.em, position.y_offset / typeface.em
                glyphs.append(Glyph(typeface, info.codepoint, texts.pop(info.cluster, ""), x, y))
                pen += position.x_advance / typeface.em
        reach = [glyph.y + edge for glyph in glyphs for edge in glyph.typeface.ink(glyph.id)]
        return Line(glyphs, pen, min([0, *reach]), max([0, *reach]))

    def _runs(self, text: str, right_to_left: bool) -> list[_Run]:
        typefaces = [typeface for cluster in clusters(text) for typeface in [self._pick(cluster)] * len(cluster)]
        styled = zip(_levels(text, right_to_left), typefaces, _scripts(text), text, strict=True)
        return [
            _Run(level, typeface, "".join(each[3] for each in characters))
            for (level, typeface, _), characters in itertools.groupby(styled, lambda each: each[:3])
        ]

    def _pick(self, cluster: str) -> Typeface:
        for typeface in self._typefaces:
            if all(map(typeface.draws, cluster)):
                return typeface
        lacking = (each for each in cluster if not any(typeface.draws(each) for typeface in self._typefaces))
        raise _undrawable(next(lacking, cluster[-1]))


def clusters(text: str) -> list[str]:
    """Each character, with the marks and joiners that follow it."""
    found: list[str] = []
    for character in text:
        if found and unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf"):
            found[-1] += character
        else:
            found.append(character)
    return found


def is_right_to_left(paragraph: str) -> bool:
    return bool(bidi.get_base_level(paragraph))


def _load(path: Path) -> Typeface:
    typeface = Typeface(path.read_bytes())
    if not typeface.face.glyph_count:
        raise Fail("bad_font", f"font: {path.name!r} is not a TrueType or OpenType font (.ttf, .otf or .ttc)")
    if int.from_bytes(typeface.face.reference_table("OS/2").data[8:10]) & 0b1110 == _RESTRICTED_LICENCE:
        raise Fail("bad_font", f"font: the licence of {path.name!r} forbids embedding it: give another")
    return typeface


def _undrawable(character: str) -> Fail:
    described = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    return Fail("undrawable", f"no font has {described}: remove it, or give a `font` that has it")


def _scripts(text: str) -> Iterator[str]:
    """Spaces, digits and marks join the script before them."""
    return itertools.accumulate(map(script, text), lambda before, own: before if own in _ANY_SCRIPT else own)


def _levels(text: str, right_to_left: bool) -> list[int]:
    """Each character's level under Unicode's bidirectional algorithm: odd levels run right to left."""
    classes = list(map(unicodedata.bidirectional, text))
    if not right_to_left and not {"R", "AL", "AN"}.intersection(classes):
        return [0] * len(text)
    storage = bidi.get_empty_storage() | {"base_level": int(right_to_left), "base_dir": "LR"[right_to_left]}
    bidi.get_embedding_levels(text, storage)
    for index, entry in enumerate(storage["chars"]):
        entry["index"] = index
        if entry["type"] in ("LRI", "RLI", "FSI", "PDI", ""):  # the library predates isolates
            entry["type"] = "ON"
    bidi.explicit_embed_and_overrides(storage, False)
    bidi.resolve_weak_types(storage, False)
    bidi.resolve_neutral_types(storage, False)
    bidi.resolve_implicit_levels(storage, False)
    found = {entry["index"]: entry["level"] for entry in storage["chars"]}
    levels: list[int] = []
    for index in range(len(text)):  # the algorithm drops joiners, which shaping needs
        levels.append(found.get(index, levels[-1] if levels else int(right_to_left)))
    return levels


def _in_visual_order(runs: list[_Run]) -> list[_Run]:
    for level in range(max((run.level for run in runs), default=0), 0, -1):
        stretches = itertools.groupby([(run.level >= level, run) for run in runs], lambda each: each[0])
        runs = [run for reverse, stretch in stretches for _, run in list(stretch)[:: -1 if reverse else 1]]
    return runs
