"""Hypothesis strategies for captions in many scripts, and tokenizers with any conventions."""

from hypothesis import strategies as st

from tfcaption.text import Tokenizer
from tfcaption.text.conventions import Conventions

FRAGMENTS = [
    *".,!?:'’\"()-€$%#℃«»。，、।،◁▶▽␣␛",
    *[" "] * 12,
    *["a", "A", "dog", "Paris", "iPhone", "USB", "'s", "n't", "l'", "été"],
    *["İ", "ı", "I", "i", "ß", "ǆ", "3", "3.5", "...", "ＸＬ"],
    *["狗", "草地", "手机壳", "が", "テーブル", "สุนัข", "วิ่ง", "कुत्ता", "كلب", "개가", "🐕\u200d🦺"],
    *"\u0301\u200c\u200b\u3000\n",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join) | st.text()
LANGUAGES = st.sampled_from(["en", "zh", "fr", "tr", "ja", "th"])
CONVENTIONS = st.builds(
    Conventions,
    capitalizes_sentences=st.booleans(),
    proper_nouns=st.frozensets(st.sampled_from(["Paris", "I"])),
    has_spaced_punctuation=st.booleans(),
    is_presegmented=st.booleans(),
)
REVERSIBLE_TOKENIZERS = st.builds(
    Tokenizer, LANGUAGES, scheme=st.just("reversible"), conventions=CONVENTIONS
)
TOKENIZERS = REVERSIBLE_TOKENIZERS | st.builds(Tokenizer, LANGUAGES)
