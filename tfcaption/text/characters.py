"""Unicode character classes, text normalization and language-dependent case mapping."""

import unicodedata

import regex

# The contents of a character class: scripts that are written without spaces between words.
UNSPACED = (
    r"\p{sc=Hani}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}\p{sc=Tibt}"
    r"\u3006\u30fc\uff70\uff9e\uff9f"
)
# The contents of a character class: punctuation whose glyph includes its own spacing.
WIDE_PUNCTUATION = (
    r"\u3001-\u3003\u3008-\u301f\u30fb\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
)
# A letter, digit or combining mark of a script that separates words with spaces.
SPACED_CHARACTER = rf"(?:(?![{UNSPACED}])[\p{{L}}\p{{N}}\p{{M}}])"

# Control characters, surrogates, soft hyphen, zero-width space, word joiner and byte order mark.
_INVISIBLE = regex.compile(r"[\p{Cc}\p{Cs}\u00ad\u200b\u2060\ufeff]")
_FORMAT_CHARACTER = regex.compile(r"\p{Cf}")
_UNSPACED_START = regex.compile(f"[{UNSPACED}]")
_UNSPACED_END = regex.compile(rf"(?r)[{UNSPACED}][\p{{M}}\p{{Cf}}]*")
_DOTTED_I_LANGUAGES = frozenset({"tr", "az", "crh", "gag"})
_DOTTED_I_LOWER = str.maketrans("İI", "iı")


def normalize_text(text: str) -> str:
    """Return `text` in NFC, with single spaces and without control or invisible characters.

    Zero-width joiners and directional marks are kept, because they affect rendering.
    """
    visible_text = _INVISIBLE.sub("", " ".join(text.split()))
    return " ".join(unicodedata.normalize("NFC", visible_text).split())


def is_word(text: str) -> bool:
    """Return whether `text` contains a letter or digit."""
    return any(map(str.isalnum, text))


def get_unspaced_edges(text: str) -> tuple[bool, bool]:
    """Return whether `text` starts, and whether it ends, in a script written without spaces."""
    return bool(_UNSPACED_START.match(text)), bool(_UNSPACED_END.match(text))


def lower_case(text: str, language: str) -> str:
    """Return `text` in lower case, by the rules of the primary language subtag `language`."""
    return (text.translate(_DOTTED_I_LOWER) if language in _DOTTED_I_LANGUAGES else text).lower()


def capitalize_word(word: str, language: str) -> str:
    """Capitalize the first character of a lower-case word. "iPhone" is returned unchanged."""
    if not word.islower():
        return word
    is_dotted_i = word[0] == "i" and language in _DOTTED_I_LANGUAGES
    return ("İ" if is_dotted_i else word[0].title()) + word[1:]


def fold_case(text: str, language: str) -> str:
    """Return the key under which `text` matches regardless of case, width and apostrophe style."""
    if text.isascii():
        return lower_case(text, language)
    text = unicodedata.normalize("NFKC", _FORMAT_CHARACTER.sub("", text))
    folded_text = unicodedata.normalize("NFKC", lower_case(text, language).casefold())
    return folded_text.replace("’", "'")
