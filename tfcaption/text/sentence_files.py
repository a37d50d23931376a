"""Reading of a text file with one sentence on each line."""

import gzip
from pathlib import Path

from tfcaption.errors import InputError
from tfcaption.text.reading import decode_text, translate_read_errors


def read_sentences(path: Path) -> list[str]:
    """Return the non-blank lines of a UTF-8 file, or of its `.gz`, with whitespace collapsed."""
    with translate_read_errors(path):
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    lines = (" ".join(line.split()) for line in decode_text(content, path).splitlines())
    if not (sentences := list(filter(None, lines))):
        raise InputError(f"{path} has no sentence. Expected one a line.", parameter="sentences")
    return sentences
