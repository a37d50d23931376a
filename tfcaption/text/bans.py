"""A finite automaton over tokens that rejects banned words and phrases."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from tfcaption.text.characters import SPACED_CHARACTER, UNSPACED, is_word
from tfcaption.text.chinese import COMMA
from tfcaption.text.tokenizer import Tokenizer

REJECTED = -1

_BAN_UNIT = regex.compile(
    rf"(?P<unspaced>[{UNSPACED}]\p{{M}}*|{COMMA})"
    rf"|(?!\p{{M}}){SPACED_CHARACTER}+(?:(?<=\d)[.,:](?=\d){SPACED_CHARACTER}+)*"
    r"|[\p{S}%&#@]"
)


def _create_ban_key(token: str, tokenizer: Tokenizer) -> str:
    """Return the text in which bans are searched as substrings.

    Symbols and the words of spaced scripts are enclosed in spaces, so that they match only whole.
    Punctuation is omitted, so that it cannot hide a phrase; a Chinese comma does separate two.
    """
    text = tokenizer.fold_token(token) or tokenizer.get_spelling(token).text
    return "".join(match["unspaced"] or f" {match[0]} " for match in _BAN_UNIT.finditer(text))


def build_ban_automaton(
    tokens: Sequence[str], tokenizer: Tokenizer, banned_texts: Iterable[str]
) -> np.ndarray:
    """Return the next state for each state and token, shape `(num_states, len(tokens))`.

    The automaton starts in state 0. A token that would complete a banned text has the next state
    `REJECTED`. A banned text of punctuation alone rejects the punctuation tokens that contain it.
    """
    banned_keys, banned_marks = set(), set()
    for text in banned_texts:
        key = "".join(_create_ban_key(token, tokenizer) for token in tokenizer.tokenize(text))
        if key := key.strip(COMMA):
            banned_keys.add(key)
        elif mark := tokenizer.fold_text(text.strip()):
            banned_marks.add(mark)
    keys = [_create_ban_key(token, tokenizer) for token in tokens]
    transitions = _build_transitions(keys, banned_keys)
    for index, token in enumerate(tokens):
        text = tokenizer.get_spelling(token).text
        if not is_word(text) and any(mark in tokenizer.fold_text(text) for mark in banned_marks):
            transitions[:, index] = REJECTED
    return transitions


def _build_transitions(keys: Sequence[str], banned_keys: set[str]) -> np.ndarray:
    """A state is the longest suffix of the caption's keys that is a prefix of a banned key."""
    next_characters, indices_by_first_character = defaultdict(set), defaultdict(list)
    for banned_key in banned_keys:
        for end in range(1, len(banned_key)):
            next_characters[banned_key[:end]].add(banned_key[end])
    for index, key in enumerate(keys):
        indices_by_first_character[key[:1]].append(index)
    banned_pattern = re.compile("|".join(map(re.escape, banned_keys)) or "(?!)")
    state_texts, state_ids = [""], {"": 0}

    def find_partial_matches(text: str) -> list[str]:
        suffixes = (text[start:] for start in range(len(text)))
        return [suffix for suffix in suffixes if suffix in next_characters and suffix.strip()]

    def find_state(text: str) -> int:
        if banned_pattern.search(text):
            return REJECTED
        suffix = max(find_partial_matches(text), key=len, default="")
        if suffix not in state_ids:
            state_ids[suffix] = len(state_texts)
            state_texts.append(suffix)
        return state_ids[suffix]

    # A token that does not continue a partial match has the same transition as from state 0.
    initial_row, rows = np.array([find_state(key) for key in keys], np.int32), []
    for state_id, state_text in enumerate(state_texts):
        row = initial_row.copy()
        row[indices_by_first_character[""]] = state_id
        partial_matches = find_partial_matches(state_text)
        for character in sorted(set().union(*map(next_characters.__getitem__, partial_matches))):
            for index in indices_by_first_character[character]:
                row[index] = find_state(state_text + keys[index])
        rows.append(row)
    return np.array(rows)
