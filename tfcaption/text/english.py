"""English tokenization: the COCO evaluation's Penn Treebank rules, and token boundaries.

At each offset, the Treebank rule with the longest match gives the next token. If a rule has a
group, the group is the token, and the remainder is context that only counts towards the length.
"""

import re
import unicodedata
from collections.abc import Iterator

import regex

from tfcaption.text.characters import SPACED_CHARACTER, UNSPACED, is_word

# The maximum match length of a rule, which keeps the time linear on any input.
_MAX_MATCH_LENGTH = 120

_LETTER = r"[^\W\d_]"
_ALNUM = r"[^\W_]"
_WORD = rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*"
_PART = rf"(?:[dol]['`]{_ALNUM})?{_ALNUM}+"
_COMPOUND = rf"{_PART}(?:[-_]{_PART})*"
_SLASHED = r"[a-z0-9]+(?:-[a-z]+){0,2}"
_INITIALS = r"[a-z](?:\.[a-z])+"
_CLITIC = r"'(?:[smd]|re|ve|ll)"

# Abbreviations that are also common words (ill, miss, wash) match only when capitalized.
_ABBREVIATIONS = (
    r"mrs?|ms|drs?|profs?|sen|rep|gov|lt|col|gen|adm|rev|maj|sgt|cpl|pvt|capt|pres|hon|jr|sr|esq|"
    r"ste?|ave|blvd|rd|mt|ft|bldg|dept|univ|inc|cos?|corp|ltd|plc|bros|assn|intl|natl|mfg|"
    r"etc|vs|cf|al|tel|est|ext|sq|ph|ph\.d|"
    r"jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|"
    r"ala|ariz|calif|colo|conn|ct|dak|fla|ga|ind|kans?|ky|md|mich|minn|mo|mont|neb|nev|okla|"
    r"penn|tenn|va|vt|wisc?|wyo|(?-i:Ark|Az|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash)"
)
_SENTENCE_OPENERS = "A|An|The|There|This|That|These|It|He|She|They|We|Some|Many|One|In|At"

_RULES = [
    re.compile(rule, re.IGNORECASE)
    for rule in (
        # Contractions: can|not, gon|na, dog|'s, is|n't.
        r"(can)not|(gon|wan)na|(got)ta|(lem|gim)me",
        rf"({_WORD}){_CLITIC}",
        r"([a-z]*[a-mo-z])n['`]t",
        rf"({_CLITIC}|n['`]t)(?:[^a-z]|$)",
        r"('t)(?:is|was)",
        # Words that include an apostrophe: rock 'n' roll, the '50s, ma'am, O'Hare.
        r"'n'|'n(?=\s|$)|'em|'till?|'cause|'[2-9]0s|'\d\d(?=\s|$)|[ldj]'|y'(?=[a-z])|ol'|dunkin'",
        rf"(?-i:[A-HJ-XZn])['`]{_LETTER}{{2,}}|c'mon|e'er|s'mores|li'l",
        rf"{_LETTER}+[aeiouy]['`](?-i:[aeiouA-Z]){_LETTER}*",
        # Words and compounds.
        _WORD,
        _COMPOUND,
        rf"[a-z0-9][a-z0-9.,]*(?:-(?:{_INITIALS}\.|[a-z0-9]+))+",
        rf"{_SLASHED}(?:/{_SLASHED}){{1,2}}",
        r"(?-i:[A-Z]+(?:[&+][A-Z]+)+|[A-Z]*\$)|c\+\+|[cf]#",
        # A full stop that does not end a sentence is part of its word.
        rf"(?:{_ABBREVIATIONS}|{_INITIALS})\.",
        rf"[a-z]\.(?!\s*$|\s+(?-i:{_SENTENCE_OPENERS})\s)",
        r"((?:no|nos|fig|figs|ca|pp|art|op)\.)\s?\d",
        rf"({_WORD}\.)[,;:]",
        rf"({_COMPOUND}\.)[,;:]",
        # Numbers, times, fractions and dates.
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?:\d{1,4}[- ])?\d{1,4}/\d{1,4}",
        r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}",
        # Telephone numbers, addresses, tags and emoticons.
        r"(?:\(\d{2,3}\) ?|(?:\d{2,4}[- ]){1,2})\d{3,4}[- ]?\d{3,5}",
        r"""(?:https?:/|(?:[a-z]+\.)+(?:com|net|org|edu))/[^\s"<>|()]+[^\s"<>|.!?(){},-]""",
        r"""[a-z0-9][^\s"<>|()@]*@(?:[^\s"<>|().]+\.)*[^\s"<>|().]+""",
        rf"@[a-z_][a-z_0-9]*|#{_LETTER}+|</?[a-z][\w:.-]*/?>",
        r"([<>]?[:;=][-o*']?(?-i:[()DPdpO\\{@|\[\]]))(?:[^a-z0-9]|$)",
        # Runs of punctuation, and any other character.
        r"\.{3,}|-+|[?!]+|\*+|_+|#+|@+|''|``|<<|>>|\S",
    )
]
# The fast path: letters followed by white space, for which no rule has a longer match.
_PLAIN_WORD = re.compile(
    r"\s*(?:(?!cannot|gonna|wanna|gotta|lemme|gimme)([a-z]{1,40})(?=\s|$))?",
    re.IGNORECASE | re.ASCII,
)

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
# Punctuation, and emoji.
_DROPPED = re.compile(r"""['`]{1,2}|["?!,:;]|\.+|-{1,4}|[\ufe0f\U0001f000-\U0001faff]""")
_TYPOGRAPHY = str.maketrans(
    {"’": "'", "‘": "`", "‐": "-", "‑": "-", "…": " ... ", "£": " # ", "€": " $ ", "¢": " cents "}
    | {"½": " 1/2 ", "¼": " 1/4 ", "¾": " 3/4 ", "\N{SOFT HYPHEN}": ""}
    | dict.fromkeys("“”«»‹›", '"')
    | dict.fromkeys("–—―", " -- ")
)
_ENTITIES = {"&amp;": "&", "&quot;": '"', "&apos;": "'", "&lt;": "<", "&gt;": ">", "&nbsp;": " "}
_ENTITY = re.compile("|".join(_ENTITIES))
_NORMALIZED_CLITIC = re.compile(rf"{_CLITIC}|n't")

CLITIC_PATTERN = r"['’](?:[smd]|re|ve|ll)|n['’]t"
_ANY_CLITIC = regex.compile(CLITIC_PATTERN, regex.IGNORECASE)
_FINAL_CLITIC = regex.compile(rf"(?<=\w)(?:{CLITIC_PATTERN})(?![\w'’-])", regex.IGNORECASE)
_ALNUM_RUN = rf"(?=[\p{{L}}\p{{N}}]){SPACED_CHARACTER}+"
# T-shirt, o'clock, AT&T, U.S, 3.50, 1,000, 10:30 and 1/2 are one token each.
_REVERSIBLE_TOKEN = regex.compile(
    rf"{_ALNUM_RUN}(?:(?:[-_'’.&]|(?<=\d)[,:/](?=\d)){_ALNUM_RUN})*|[{UNSPACED}]+|\.+|-+|.",
    regex.DOTALL,
)


def _scan_tokens(text: str) -> Iterator[str]:
    offset = 0
    while offset < len(text):
        plain_match = _PLAIN_WORD.match(text, offset)
        if plain_match and plain_match.end() > offset:
            offset = plain_match.end()
            if plain_match[1]:
                yield plain_match[1]
            continue
        matches = (rule.match(text, offset, offset + _MAX_MATCH_LENGTH) for rule in _RULES)
        longest_match = max(filter(None, matches), key=re.Match.end)
        token = longest_match[longest_match.lastindex or 0]
        offset += len(token)
        yield token


def _split_treebank_tokens(text: str) -> list[str]:
    text = _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], text)
    text = unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    # "1 1/2" is one token, joined by a no-break space.
    return [
        token.lower().replace(" ", "\N{NO-BREAK SPACE}")
        for token in _scan_tokens(text)
        if not _DROPPED.fullmatch(token)
    ]


def tokenize_for_scoring(text: str) -> list[str]:
    """Return pycocoevalcap's tokens, which omit most punctuation but keep `-lrb-`, `&` and `!!`."""
    return [
        _BRACKETS.get(token) or token.replace("(", "-lrb-").replace(")", "-rrb-")
        for token in _split_treebank_tokens(text)
    ]


def split_words(text: str) -> list[str]:
    """Return the normalized scheme's tokens: lower-cased words, and the symbols & $ % +."""
    return [
        word
        for token in _split_treebank_tokens(text)
        for word in token.split()
        if word in "&$%+" or is_word(word)
    ]


def get_attached_edges(word: str) -> tuple[bool, bool]:
    """Return whether a normalized token is written without a space before it, and after it."""
    return word == "%" or bool(_NORMALIZED_CLITIC.fullmatch(word)), word == "$"


def is_clitic(text: str) -> bool:
    """Return whether `text` is a contraction suffix such as 's or n't."""
    return bool(_ANY_CLITIC.fullmatch(text))


def find_boundaries(text: str) -> set[int]:
    """Return the end offset of every reversible token in `text`, which has no spaces."""
    token_ends = {match.end() for match in _REVERSIBLE_TOKEN.finditer(text)}
    return token_ends | {match.start() for match in _FINAL_CLITIC.finditer(text)}
