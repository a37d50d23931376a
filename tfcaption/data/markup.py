"""Removal of markup that is not part of a caption: HTML and start and end tokens."""

import html
import re
from html.entities import html5
from html.parser import HTMLParser

_START_TOKENS = frozenset(
    ["startseq", "<start>", "<sos>", "<bos>", "<s>", "[cls]", "[start]", "<|startoftext|>"]
)
_END_TOKENS = frozenset(
    ["endseq", "<end>", "<eos>", "</s>", "[sep]", "[end]", "<|endoftext|>", "<pad>", "[pad]"]
)
_SPECIAL_TOKEN = re.compile(
    "({})".format(
        "|".join(
            rf"\b{token}\b" if token.isalpha() else re.escape(token)
            for token in sorted(_START_TOKENS | _END_TOKENS)
        )
    ),
    re.IGNORECASE,
)
# A closing tag, or an element that needs none. "x < 5 and y > 3" and "<unk>" are not HTML.
_HTML_TAG = re.compile(r"</[a-z][a-z\d:]*\s*>|<(?:br|hr|p|li|div|img)(?:[\s/][^<>]*)?>", re.I)
# The semicolon is required, because `html.unescape` alone reads "R&regular" as "R®ular".
_HTML_ENTITY = re.compile(r"&(#\d{1,7};|#[xX][\da-fA-F]{1,6};|[a-zA-Z\d]{2,32};)")
_INLINE_ELEMENTS = frozenset(
    ["a", "abbr", "b", "em", "font", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u"]
)
_INVISIBLE_ELEMENTS = frozenset(["script", "style"])


def remove_markup(text: str) -> str:
    """Return the visible text of a caption, without its start and end tokens."""
    if "<" in text or "[" in text or "seq" in text.lower():
        text = _strip_special_tokens(text)
    if "&" in text and not _HTML_TAG.search(text):
        text = _HTML_ENTITY.sub(_decode_entity, text)
    return _extract_text(text) if "<" in text and _HTML_TAG.search(text) else text


def _strip_special_tokens(text: str) -> str:
    """Remove leading start tokens and trailing end tokens. Those inside the text stay."""
    pieces = _SPECIAL_TOKEN.split(text)
    start, end = 0, len(pieces)
    while start < end and (not pieces[start].strip() or pieces[start].lower() in _START_TOKENS):
        start += 1
    while start < end and (not pieces[end - 1].strip() or pieces[end - 1].lower() in _END_TOKENS):
        end -= 1
    return "".join(pieces[start:end])


def _decode_entity(match: re.Match[str]) -> str:
    is_entity = match[1].startswith("#") or match[1] in html5
    return html.unescape(match[0]) if is_entity else match[0]


def _extract_text(markup: str) -> str:
    parser = _TextExtractor()
    try:
        parser.feed(markup)
        parser.close()
    except ValueError:  # A character reference with more digits than `int` accepts.
        return ""
    return "".join(parser.pieces)


class _TextExtractor(HTMLParser):
    """Collects the visible text, with a space at each boundary of a block element."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_visible = True

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_visible = tag not in _INVISIBLE_ELEMENTS

    def handle_endtag(self, tag: str) -> None:
        self._is_visible = True
        if tag not in _INLINE_ELEMENTS:
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if self._is_visible:
            self.pieces.append(data)
