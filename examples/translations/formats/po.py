"""gettext's PO."""

import gettext
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from babel import Locale, UnknownLocaleError
from babel.messages.plurals import get_plural
from babel.messages.pofile import escape, unescape

from . import locales
from .entry import Changes, Entry, Found, Options, Refused, by_locale, check_no_controls, entries_of, other_locales
from .splicing import lines_of, newline_of

# Joins a context to its msgid: the printable sign of the character that gettext itself puts there.
CONTEXT = "\N{SYMBOL FOR END OF TRANSMISSION}"
# In the first message, if that is the header. A template has the word CHARSET there.
DECLARATION = re.compile(
    r'\A(?:[ \t]*+(?:#[^\r\n]*+)?[\r\n])*+\s*msgid\s*""\s*msgstr(?:\s*"[^"\r\n]*")*?'
    r'\s*"(?:[^"\r\n]*\\n)?Content-Type:[^"\\]*(?:"\s*")?charset=\s*(?!CHARSET)([\w.:-]+)',
    re.IGNORECASE,
)

_LINE = re.compile(r'(msgctxt|msgid|msgid_plural|msgstr(?:\[[0-5]\])?)?\s*("(?:[^"\\]|\\[\\"abfnrtv])*+")')
_FORMS = [f"msgstr[{form}]" for form in range(6)]
# What may follow each keyword.
_START = {"msgctxt", "msgid", "#"}
_NEXT = {"msgctxt": {"msgid"}, "msgid": {"msgid_plural", "msgstr"}, "msgid_plural": {_FORMS[0]}}
_NEXT |= {"msgstr": _START, "#": _START} | {name: {*_FORMS[n + 1 : n + 2], *_START} for n, name in enumerate(_FORMS)}
_OBSOLETE = re.compile(r"\s*#~(?!\|)")
_FUZZY = re.compile(r"\s*#,(?:.*,)?\s*fuzzy\s*(,|$)")


@dataclass(slots=True)
class _Message:
    """As it was written, where Babel's catalog would merge repeats, drop forms and cut a text at an unclosed quote."""

    comments: list[str] = field(default_factory=list)  # and blank lines: all since the message before
    lines: dict[str, list[str]] = field(default_factory=dict)  # by keyword
    values: dict[str, str] = field(default_factory=dict)
    number: int = 0

    @property
    def key(self) -> str:
        context = self.values.get("msgctxt")
        return (context + CONTEXT if context else "") + self.values.get("msgid", "")

    @property
    def is_fuzzy(self) -> bool:
        return any(map(_FUZZY.match, self.comments))

    def keywords(self, suffixes: list[str]) -> dict[str, str]:
        """By key, the keyword of each translation that the message has or lacks."""
        if "msgid_plural" not in self.values:
            return {self.key: "msgstr"} if self.key else {}
        return {
            self.key + (suffixes[form] if form < len(suffixes) else f"[{form}]"): name
            for form, name in enumerate(_FORMS)
            if name in self.values or form < len(suffixes)
        }

    def translate(self, texts: dict[str, str], newline: str) -> None:
        """The message is no longer a guess, so what remains of the guess goes."""
        was_fuzzy = self.is_fuzzy
        for keyword, text in texts.items():
            if was_fuzzy or text != self.values.get(keyword):
                self.lines[keyword] = [line + newline for line in _spelled(keyword, text)]
        if was_fuzzy:
            comments = (_without_fuzzy(line, newline) for line in self.comments)
            self.comments = [line for line in comments if not line.lstrip().startswith("#|")]


def _without_fuzzy(line: str, newline: str) -> str:
    if not _FUZZY.match(line):
        return line
    flags = [flag for flag in map(str.strip, line.split(",")[1:]) if flag != "fuzzy"]
    return ", ".join(["#", *flags]) + newline if flags else ""


class _Catalog:
    def __init__(self, document: str, locale: str | None) -> None:
        self.newline = newline_of(document)
        self.messages = _parse(document if document.endswith(("\r", "\n")) else document + self.newline)
        self.header = next((message for message in self.messages if message.values and not message.key), None)
        lines = self.header.values.get("msgstr", "").split("\n") if self.header else []
        self.fields = {name.strip().lower(): value for name, _, value in (line.partition(":") for line in lines)}
        self.locale = locales.require(self.fields.get("language"), locale)
        self.suffixes = _suffixes(self.locale, self.fields.get("plural-forms", ""))

    def texts(self, message: _Message) -> dict[str, str]:
        keywords, is_fuzzy = message.keywords(self.suffixes), message.is_fuzzy
        return {key: "" if is_fuzzy else message.values.get(keyword, "") for key, keyword in keywords.items()}

    def set_fields(self, fields: dict[str, str]) -> None:
        if not self.header:
            self.header = _parse(f'msgid ""{self.newline}msgstr ""{self.newline}')[0]
            self.messages[0].comments.insert(0, self.newline)
            self.messages.insert(0, self.header)
        text = self.header.values.get("msgstr", "")
        for name, value in fields.items():
            text = re.sub(rf"(?im)^{name}:.*\n?", "", text).removesuffix("\n") + f"\n{name}: {value}\n"
        self.header.values["msgstr"] = text = text.removeprefix("\n")
        self.header.lines["msgstr"] = [line + self.newline for line in _spelled("msgstr", text)]

    def __str__(self) -> str:
        parts = (part for message in self.messages for part in (message.comments, *message.lines.values()))
        return "".join(line for part in parts for line in part)


def read(document: str, options: Options) -> Iterator[Found]:
    catalog = _Catalog(document, options.locale)
    for message in catalog.messages:
        for key, text in catalog.texts(message).items():
            yield f"line {message.number}", Entry(key, catalog.locale, text)


def edit(document: str, options: Options, changes: Changes) -> str:
    catalog = _Catalog(document, options.locale)
    if any(locale != catalog.locale for _, locale in changes):
        raise other_locales()
    check_no_controls(entries_of(changes))
    changed = {key: text for (key, _), text in changes.items()}
    new = dict(changed)
    for message in catalog.messages:
        texts, keywords = catalog.texts(message), message.keywords(catalog.suffixes)
        if any(key in changed for key in texts):
            message.translate({keywords[key]: changed.get(key, text) for key, text in texts.items()}, catalog.newline)
        for key in texts:
            new.pop(key, None)
    added = "".join(line + catalog.newline for line in _messages(new, catalog.suffixes))
    # gettext refuses a message that is there twice, even if once as obsolete.
    keys = {message.key for message in _parse(added)} - {""}
    catalog.messages = [message for message in catalog.messages if not (keys and _obsolete_key(message) in keys)]
    if not DECLARATION.match(document) and document.isascii() and not "".join([*new, *changed.values()]).isascii():
        catalog.set_fields({"Content-Type": "text/plain; charset=UTF-8"})
    return str(catalog) + added


def retarget(document: str, options: Options, locale: str) -> str:
    """The same messages, untranslated, with the other locale's plural forms."""
    catalog = _Catalog(document, options.locale)
    plural_forms = _plural_forms(locale)
    forms = _FORMS[: int(plural_forms.removeprefix("nplurals=")[0])]
    catalog.set_fields({"Language": locale.replace("-", "_"), "Plural-Forms": plural_forms})
    catalog.messages = [message for message in catalog.messages if message.values]
    for message in catalog.messages:
        if message.key:
            for keyword in _FORMS:
                message.lines.pop(keyword, None)
                message.values.pop(keyword, None)
            keywords = forms if "msgid_plural" in message.values else ["msgstr"]
            message.translate(dict.fromkeys(keywords, ""), catalog.newline)
    return str(catalog)


def _parse(document: str) -> list[_Message]:
    """An obsolete message, and what follows the last message, is one with only comments."""
    messages, last = [_Message()], "#"
    for number, line in enumerate([*lines_of(document), "#"], 1):
        message, bare = messages[-1], line.strip()
        match = _LINE.fullmatch(bare)
        keyword = "#" if bare[:1] == "#" else match and match[1]
        if not bare:
            message.lines.get(last, message.comments).append(line)
            continue
        if not (match and not keyword and last != "#") and keyword not in _NEXT[last]:
            raise _malformed(number)
        if keyword in _START and (last.startswith("msgstr") or _ends_obsolete(message, bare)):
            messages.append(message := _Message(_take_blank_lines(message.lines.get(last, message.comments))))
        last = keyword or last
        if match:
            message.number = message.number or number
            message.lines.setdefault(last, []).append(line)
            message.values[last] = message.values.get(last, "") + unescape(match[2])
        else:
            message.comments.append(line)
    messages[-1].comments.pop()
    return messages


def _ends_obsolete(message: _Message, line: str) -> bool:
    if re.match(r'#~\s*("|msgstr)', line):  # first, or each line of a long text would look back over all of it
        return False
    written = (earlier for earlier in map(str.strip, reversed(message.comments)) if not re.match(r'#~\s*"|$', earlier))
    return bool(re.match(r"#~\s*msgstr", next(written, "")))


def _take_blank_lines(lines: list[str]) -> list[str]:
    blank = []
    while not lines[-1].strip():
        blank.append(lines.pop())
    return blank


def _obsolete_key(message: _Message) -> str | None:
    try:
        return _parse("".join(_OBSOLETE.sub("", line) for line in message.comments if _OBSOLETE.match(line)))[0].key
    except Refused:
        return None


def _malformed(line: int) -> Refused:
    return Refused("malformed", f"The PO file is invalid at line {line}. Check its keyword, quotes and backslashes.")


def _plural_forms(locale: str) -> str:
    try:
        return get_plural(_known(locale)).plural_forms
    except UnknownLocaleError:
        return "nplurals=2; plural=(n != 1);"


def _known(locale: str) -> Locale:
    return Locale.parse(locale.partition("-")[0])


def _suffixes(locale: str, plural_forms: str) -> list[str]:
    """Name gettext's numbered forms as other formats do: each by the CLDR category of most of its numbers."""
    pattern = r"nplurals\s*=\s*([1-6])\s*;\s*plural\s*=([^;]+)"
    match = re.search(pattern, plural_forms) or re.search(pattern, _plural_forms(locale))
    assert match
    categories: dict[int, Counter[str]] = defaultdict(Counter)
    try:
        form_of, category_of = gettext.c2py(match[2].strip()), _known(locale).plural_form
        for number in (*range(200), 1_000_000):
            categories[form_of(number)][category_of(number)] += 1
    except (ValueError, ArithmeticError, UnknownLocaleError):
        return []
    used = {form: counts.most_common(1)[0][0] for form, counts in categories.items()}
    # A form that no whole number takes is the one for fractions.
    spare = next((name for name in ("other", "many") if name not in used.values()), "other")
    names = [used.get(form, spare) for form in range(int(match[1]))]
    return [f".{name}" for name in names] if len(set(names)) == len(names) else []


def write(entries: list[Entry]) -> bytes:
    (locale, texts), *others = (by_locale(entries) or {"en": {}}).items()
    if others:
        raise Refused("several_locales", "A PO file holds one locale. Export each on its own.")
    check_no_controls(entries)
    plural_forms = _plural_forms(locale)
    header = (
        f"Language: {locale.replace('-', '_')}\n"
        "MIME-Version: 1.0\n"
        "Content-Type: text/plain; charset=UTF-8\n"
        "Content-Transfer-Encoding: 8bit\n"
        f"Plural-Forms: {plural_forms}\n"
    )
    lines = ['msgid ""', *_spelled("msgstr", header), *_messages(texts, _suffixes(locale, plural_forms))]
    return "\n".join([*lines, ""]).encode()


def _messages(texts: dict[str, str], suffixes: list[str]) -> Iterator[str]:
    written = set()
    for key, text in texts.items():
        stem, dot, form = key.rpartition(".")
        if stem and stem not in texts and dot + form in suffixes and all(stem + end in texts for end in suffixes):
            if stem not in written:
                written.add(stem)
                yield from _names(stem, "msgid", "msgid_plural")
                for keyword, end in zip(_FORMS, suffixes, strict=False):
                    yield from _spelled(keyword, texts[stem + end])
        else:
            yield from [*_names(key, "msgid"), *_spelled("msgstr", text)]


def _spelled(keyword: str, text: str) -> list[str]:
    lines = re.findall(r".*\n|.+", text)
    return [f'{keyword} ""', *map(escape, lines)] if len(lines) > 1 else [f"{keyword} {escape(text)}"]


def _names(key: str, *keywords: str) -> list[str]:
    context, _, msgid = key.partition(CONTEXT)
    if not (context and msgid):
        return ["", *(f"{keyword} {escape(key)}" for keyword in keywords)]
    return ["", f"msgctxt {escape(context)}", *(f"{keyword} {escape(msgid)}" for keyword in keywords)]
