"""Quotations and quantities: how pages state them, and how sources are searched for them."""

import random

import pytest

from wikitool.markdown.document import Document
from wikitool.markdown.prose import Prose
from wikitool.sources.passages import SourceText, find_quantities


def find_quotation(source, quotation):
    return SourceText("raw/a.md", source).find_passage(quotation)


@pytest.mark.parametrize(
    ("source", "quotation"),
    [
        ("It’s “well–known”\n> **Fact**", 'it\'s "well-known" fact'),
        ("an inter-\nnational ﬁrm", "international firm"),
        ("see [the paper](https://a.b/c_(d)) &amp; <b>more</b>", "see the paper & more"),
        ("one two three four", "one … four"),
        ("总量不超过2100万枚。", "不超过 2100 万"),
        ("Не более 21 МИЛЛИОНА", "не более 21 миллиона"),
        ("كَتَبَ الولد", "كتب الولد"),
        ("ภาษาไทยไม่มีช่องว่าง", "ไทยไม่มี"),
        ("Cafe\u0301 STRASSE", "café Straße"),
    ],
)
def test_quotation_ignores_case_spacing_and_typography(source, quotation):
    assert find_quotation(source, quotation)


@pytest.mark.parametrize(
    ("source", "quotation"),
    [
        ("it is impossible", "possible"),
        ("we can't", "we can"),
        ("21 million", "1 million"),
        ("about 2.1 million", "about 21 million"),
        ("about 2.1", "about 2"),
        ("at -5 degrees", "at 5 degrees"),
        ("p < 0.05", "p > 0.05"),
        ("one two three", "three … one"),
        ("यह काम है", "यह कम है"),
        ("总量不超过2100万", "总量超过2100万"),
    ],
)
def test_quotation_with_another_meaning_is_not_found(source, quotation):
    assert not find_quotation(source, quotation)


def test_any_run_of_words_is_found_until_one_changes():
    rng = random.Random(1)
    words = ["".join(rng.choices("abßİяё", k=rng.randint(6, 12))) for _ in range(500)]
    source = SourceText("raw/a.md", "\n".join(words))
    for _ in range(200):
        start = rng.randrange(490)
        quoted = words[start : start + rng.randint(2, 10)]
        assert source.find_passage(" ".join(quoted)).line_number == start + 1
        index = rng.randrange(len(quoted))
        quoted[index] = rng.choice([quoted[index][1:], quoted[index][:-1]])
        assert not source.find_passage(" ".join(quoted))


@pytest.mark.parametrize(
    ("source", "text", "is_found"),
    [
        ("21,000,000 coins", "21 million", True),
        ("总量2100万枚", "21M", True),
        ("21 миллиона", "21 миллион", True),
        ("3,5 percent", "3.5%", True),
        ("a **30**-day trial", "30 days", True),
        ("٢١ مليون", "21 مليون", True),
        ("GPT-3 175B", "175 billion", True),
        ("21 million", "21 billion", False),
        ("42 coins", "42 blocks", False),
        ("€5 each", "$5 each", False),
        ("GPT-4 models", "4 models", False),
    ],
)
def test_quantity_matches_by_value_and_unit(source, text, is_found):
    (quantity,) = find_quantities(text)
    assert bool(SourceText("raw/a.md", source).find_passage(quantity)) is is_found


def test_syntax_dates_and_names_state_no_quantity():
    page = b"1. On 2024-01-05 at 10:30, v1.2 of `x = 5` and [[3 laws]] [a](4.md)[^6] had 7 bugs.\n"
    (paragraph,) = Prose(Document(page)).paragraphs
    assert [quantity.value for quantity in find_quantities(paragraph.text)] == [7]


@pytest.mark.parametrize(
    ("footnote", "expected"),
    [
        ('[[a]], p. 3: "one" and “two”', ["one", "two"]),
        ('[[a]] "he said "no" twice"', ['he said "no" twice']),
        ('[a](a.md "Title") "first\n    second"', ["first\n    second"]),
        ("[[a]] «один» 「二」 „drei“", ["один", "二", "drei"]),
        ('"Title" in [[a]]', []),
    ],
)
def test_quoted_citation_follows_a_link(footnote, expected):
    citations = Prose(Document(f"Text.[^a]\n\n[^a]: {footnote}\n".encode())).quoted_citations
    assert [citation.quotation for citation in citations] == expected
