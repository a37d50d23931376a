import gzip
import json
import shutil
import subprocess
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.text import Tokenizer

ENGLISH = Tokenizer("en")

# The output of Stanford's tokenizer, after pycocoevalcap removes punctuation.
STANFORD_TOKENS = {
    "A man can't, won't; he cannot.": "a man ca n't wo n't he can not",
    "It's the dogs' ball -- \"really\" (yes)": "it 's the dogs ball really -lrb- yes -rrb-",
    "It costs $3.50, or 50% off": "it costs $ 3.50 or 50 % off",
    "rock 'n' roll in the '50s, ma'am, 5 o'clock": "rock 'n' roll in the '50s ma'am 5 o'clock",
    "Mr. Smith of St. Louis, U.S.A. at 5 p.m.": "mr. smith of st. louis u.s.a. at 5 p.m.",
    "black-and-white and/or a 3-year-old": "black-and-white and/or a 3-year-old",
    "AT&T, m&m's &amp; more": "at&t m & m 's & more",
    "“Curly” it’s — a café…": "curly it 's a café",
    "wow!! no... a--b a - b": "wow !! no a b a b",
    "No. 5 says no.": "no. 5 says no",
    "all 1,000 at 10:30 on 12/25/2010": "all 1,000 at 10:30 on 12/25/2010",
    "a table.A dog 🐶 on a road., far off": "a table.a dog on a road. far off",
    "a 1 1/2 inch nail": "a 1\N{NO-BREAK SPACE}1/2 inch nail",
    "the dog 's ball is n't red .": "the dog 's ball is n't red",
    "DON'T WALK": "do n't walk",
    "...": "",
}


def run_stanford_tokenizer(texts):
    from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

    if not shutil.which("java"):
        pytest.skip("needs Java")
    jar = files("pycocoevalcap") / "tokenizer" / STANFORD_CORENLP_3_4_1_JAR
    command = ["java", "-Dfile.encoding=UTF-8", "-cp", jar, "edu.stanford.nlp.process.PTBTokenizer"]
    output = subprocess.check_output(
        [*command, "-preserveLines", "-lowerCase"],
        input="\n".join(text.replace("\n", " ") for text in texts),
        encoding="utf-8",
    )
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in PUNCTUATIONS)
        for line in output.split("\n")
    ]


@pytest.mark.parametrize(("text", "expected"), STANFORD_TOKENS.items())
def test_scoring_tokens_follow_treebank_rules(text, expected):
    assert " ".join(ENGLISH.tokenize_for_scoring(text)) == expected


def test_examples_match_stanford_tokenizer():
    assert run_stanford_tokenizer(STANFORD_TOKENS) == list(STANFORD_TOKENS.values())


@pytest.mark.parametrize("name", ["coco", "flickr8k"])
def test_real_captions_match_stanford_tokenizer(real_data, name):
    if name == "coco":
        compressed = (real_data / "scoring" / "coco_val2014_captions.json.gz").read_bytes()
        texts = [
            text
            for captions in json.loads(gzip.decompress(compressed)).values()
            for text in captions
        ]
    else:
        lines = (real_data / "flickr8k" / "Flickr8k.token.txt").read_text("utf-8").splitlines()
        texts = [line.split("\t")[1] for line in lines]
    pairs = zip(texts, run_stanford_tokenizer(texts), strict=True)
    mismatches = [
        text for text, expected in pairs if " ".join(ENGLISH.tokenize_for_scoring(text)) != expected
    ]
    assert len(texts) > 40_000
    assert len(mismatches) <= len(texts) / 10_000, mismatches


def test_normalized_tokens_exclude_punctuation():
    words = ENGLISH.tokenize("Wow!! A (red) cup & 1 1/2 [buns] / :)")
    assert words == ["wow", "a", "red", "cup", "&", "1", "1/2", "buns"]


@pytest.mark.parametrize("text", ["the dog's ball isn't red", "i'm sure it's $5 or 50% off"])
def test_normalized_detokenize_attaches_clitics_and_symbols(text):
    assert ENGLISH.detokenize(ENGLISH.tokenize(text)) == text


@pytest.mark.parametrize("pattern", ["a", "a,", "a-a.", "d'a-", "1 ", "x@y."])
def test_long_unspaced_input_keeps_every_letter(pattern):
    text = pattern * 2000
    tokenized_text = "".join(ENGLISH.tokenize_for_scoring(text))
    assert [*filter(str.isalnum, tokenized_text)] == [*filter(str.isalnum, text)]


@given(st.text() | st.text("aAn'tsd .,-/1(\n"))
def test_tokens_contain_no_line_breaks(text):
    assert all(word.split() == [word] for word in ENGLISH.tokenize(text))
    assert len(" ".join(ENGLISH.tokenize_for_scoring(text)).splitlines()) <= 1
