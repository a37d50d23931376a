import pytest

from tfcaption.data.markup import remove_markup


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>A <b>gr</b>ey dog</p><p>runs</p>", "A grey dog runs"),
        ("<ul><li>Red<li>Wool</ul>", "Red Wool"),
        ("One<BR/>two<!-- note --><style>p {color: red}</style>", "One two"),
        ('<p><img src="a.jpg" alt="x > y">5 &lt; 6</p>', "5 < 6"),
        ("Salt &amp; pepper, &#8364;5&nbsp;each", "Salt & pepper, €5 each"),
        ("&lt;p&gt;Escaped twice&lt;/p&gt;", "Escaped twice"),
        ("startseq a dog endseq", "a dog"),
        ("<start>a dog<end> <pad> <pad>", "a dog"),
        ("a dog <END>", "a dog"),
        ("[CLS] a dog [SEP]", "a dog"),
        ("<s> 一只狗 </s>", "一只狗"),
    ],
)
def test_markup_is_removed(text, expected):
    assert " ".join(remove_markup(text).split()) == expected


@pytest.mark.parametrize(
    "text",
    [
        "x < 5 and y > 3",
        "a <unk> dog <3",
        "<a dog> and <i mean it>",
        "AT&T, R&regular, black&white; &unknown;",
        "the <start> key, a sequence, the end",
        "startsequence",
    ],
)
def test_plain_text_is_unchanged(text):
    assert remove_markup(text) == text
