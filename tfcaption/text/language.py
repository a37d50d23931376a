"""BCP 47 language codes, and detection of a corpus's language from its script."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import langcodes
import regex

from tfcaption.errors import InputError

# ISO 15924 codes of the scripts that are detected besides Latin, Han and kana.
_SCRIPTS = (
    "Arab Armn Beng Cyrl Deva Ethi Geor Grek Gujr Guru Hang Hebr Khmr Knda Laoo Mlym Mymr Orya "
    "Sinh Taml Telu Thaa Thai Tibt"
)
# Two characters are required, so that the Greek letter in "5 μm" does not count.
_SCRIPT_RUN = regex.compile(
    "|".join(rf"(?P<{code}>\p{{sc={code}}}{{2}})" for code in _SCRIPTS.split())
)
_HAN_OR_KANA = regex.compile(r"[\p{sc=Hani}\p{sc=Hira}\p{sc=Kana}]")
_KANA = regex.compile(r"[\p{sc=Hira}\p{sc=Kana}]")
_OTHER_LETTERS = regex.compile(r"[^\P{L}\p{sc=Latn}\p{sc=Zyyy}]{2}")
# Chinese product names borrow kana occasionally; nearly every Japanese sentence has some.
_MIN_JAPANESE_KANA_RATIO = 1 / 3


def normalize_language(code: str) -> str:
    """Return the canonical form of a BCP 47 language code.

    Raises:
        InputError: If `code` is malformed or has an unregistered subtag.

    >>> normalize_language("pt_br")
    'pt-BR'
    """
    if not isinstance(code, str) or not langcodes.tag_is_valid(code):
        raise InputError(
            "`language` must be a BCP 47 code, such as en, zh, ja, hi or pt-BR. "
            f"Received: {code!r}.",
            parameter="language",
        )
    return langcodes.standardize_tag(code, macro=True)


@cache
def get_primary_language(code: str) -> str:
    """Return the language subtag of a BCP 47 code: "zh" for "zh-Hant-TW"."""
    return langcodes.get(normalize_language(code)).language or "und"


def is_same_language(first: str, second: str) -> bool:
    """Return whether two BCP 47 codes name one language, ignoring region and script."""
    return get_primary_language(first) == get_primary_language(second)


def is_detected_as(language: str, detected_language: str) -> bool:
    """Return whether `detect_language` can give `detected_language` for text in `language`.

    Detection sees only the script, so French is detected as "en" and Ukrainian as "ru".
    """
    scripts = {
        langcodes.get(normalize_language(code)).maximize().script
        for code in (language, detected_language)
    }
    return (
        is_same_language(language, detected_language)
        or detected_language == "und"
        or len(scripts) == 1
        or scripts == {"Hans", "Hant"}
    )


def _detect_script(text: str) -> str:
    if text.isascii():
        return "Latn"
    if match := _SCRIPT_RUN.search(text):
        return str(match.lastgroup)
    if _HAN_OR_KANA.search(text):
        return "Hani"
    return "Zzzz" if _OTHER_LETTERS.search(text) else "Latn"


def detect_language(texts: Iterable[str]) -> str:
    """Return the most widely used language of the script that most of `texts` contain.

    Latin script, a tie with it, and an empty corpus give "en". Han characters give "ja" if over a
    third of those texts contain kana, else "zh". An unlisted script gives "und".

    >>> detect_language(["犬が走っている"]), detect_language(["一只狗"])
    ('ja', 'zh')
    """
    script_counts, kana_count = Counter(Latn=0), 0
    for text in filter(str.strip, texts):
        script = _detect_script(text)
        script_counts[script] += 1
        kana_count += script == "Hani" and bool(_KANA.search(text))
    [(script, text_count)] = script_counts.most_common(1)
    if script == "Hani":
        return "ja" if kana_count > text_count * _MIN_JAPANESE_KANA_RATIO else "zh"
    if script == "Zzzz":
        return "und"
    return str(langcodes.get(f"und-{script}").maximize().language)
