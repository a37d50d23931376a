"""Reading a jieba user dictionary."""

from pathlib import Path

from tfcaption.text.reading import decode_text, translate_read_errors


def read_dictionary(path: str | Path, encoding: str | None = None) -> tuple[str, ...]:
    """Return the non-blank lines of a jieba user dictionary: `word [frequency] [tag]`.

    Args:
        path: The dictionary file.
        encoding: Its encoding, if it is not UTF-8 and has no byte order mark.
    """
    with translate_read_errors(Path(path)):
        text = decode_text(Path(path).read_bytes(), Path(path), encoding)
    return tuple(filter(None, map(str.strip, text.splitlines())))
