"""Recognise locales in a file's content and name, and spell each one way."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

from babel import Locale, localedata

from .entry import Refused

_ENGLISH = Locale("en")
# Of the three-letter codes only those with locale data count, since many of the rest are words: "new", "man", "car".
_LANGUAGES = {code for code in map(str, _ENGLISH.languages) if len(code) == 2} | set(localedata.locale_identifiers())
_LANGUAGES |= {"iw", "ji"}
_NAMES = {name.casefold(): code for code, name in _ENGLISH.languages.items()}
_TAG = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?(?:-([a-z\d]{4,8}))?", re.ASCII)
# Locale codes that are as likely to be a word in a key or a file's name.
WORDS = {"am", "as", "be", "id", "is", "it", "my", "no", "or", "os", "sms", "so", "to"}
_PLACES = {name.casefold(): code for code, name in [*_ENGLISH.territories.items(), *_ENGLISH.scripts.items()]}
_PLACES |= {"uk": "GB", "usa": "US"}
# What a column's part in the work is called, as in `English (master)`.
_ROLE = re.compile(r"master|main|base|default|original|primary|source|src|target|translat(ion|ed)|final|text")
_MODIFIERS = {"@latin": "-latn", "@cyrillic": "-cyrl"}


@lru_cache(maxsize=1024)
def canonical_locale(code: str) -> str | None:
    """Spell `PT_br` as `pt-BR`. None if the code names no locale."""
    match = _TAG.fullmatch(code.strip().lower().replace("_", "-"))
    if not match:
        return None
    language, script, region, variant = match.groups("")
    script, region = script.title(), region.upper()
    known = (
        language in _LANGUAGES
        and (not script or script in _ENGLISH.scripts)
        and (not region or region in _ENGLISH.territories)
        and (not variant or variant.upper() in _ENGLISH.variants)
    )
    return "-".join(filter(None, (language, script, region, variant))) if known else None


def named(label: str) -> str | None:
    """The locale that a person means by `pl`, `Polish`, `Polski (pl)`, `Portuguese (Brazil)` or `English (master)`."""
    label = label.strip().casefold()
    match = re.fullmatch(r"([^(\[]*)[(\[]([\w -]+)[)\]]|(.+) - ([\w -]+)", label)
    if not match:
        return canonical_locale(_NAMES.get(label, label))
    name, remark = (match[1] or match[3] or "").strip(), (match[2] or match[4]).strip()
    language, code = named(name), named(remark)
    if _ROLE.fullmatch(remark):
        return language
    if not language or (code or "").startswith(language):
        return code
    if code and language.startswith(code):
        return language
    return canonical_locale(f"{language}-{_PLACES.get(remark, remark)}") or named(f"{remark} {name}")


def natively_named(label: str) -> str | None:
    """The locale of `Polski` or `Deutsch`. This loads every language's data, so try `named` first."""
    codes = (code for code in sorted(localedata.locale_identifiers()) if len(code) == 2)
    return next(
        (code for code in codes if str(Locale(code).language_name).casefold() == label.strip().casefold()), None
    )


def in_file_name(name: str) -> str | None:
    """The locale in `pl.json`, `app.pl.json`, `app_pt_BR.json`, `pl (1).json` or `pl/app.json`."""
    path = PurePosixPath(name.replace("\\", "/"))
    folder = canonical_locale(path.parent.name)
    for part in reversed(re.split(r"[. ]", path.stem)):
        words = re.split(r"[-_]", part)[-4:]
        for start in range(len(words)):
            locale = canonical_locale("-".join(words[start:]))
            if not locale:
                continue
            if words[start].lower() not in WORDS:
                return locale
            # Neither pl/how-to.json nor en-to-pl.json is Tongan.
            if not (folder and start) and localedata.exists(locale.replace("-", "_")):
                return locale
    return folder


def require(code: str | None, fallback: str | None = None) -> str:
    """The locale that a file states, or the fallback if it states none."""
    code = (code or "").strip() or fallback
    if not code:
        raise Refused(
            "no_locale",
            "The file does not say its locale. Choose one, or put it in the file's name, as in app.pl.json.",
        )
    for modifier, script in _MODIFIERS.items():
        if code.endswith(modifier):
            code = code[:2] + script + code[2:].removesuffix(modifier)
    if locale := named(code):
        return locale
    raise Refused("unknown_locale", "A locale is not a known one. Use a code such as pl or pt-BR.")
