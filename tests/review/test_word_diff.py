"""Word diffs, and the detection of changed numbers."""

import random

import pytest

from wikitool.review.render import ADDITIONS, REMOVALS
from wikitool.review.word_diff import RenameIndex, WordDiffer, has_changed_number


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("The cap is 21 million.", "The limit is 42 million coins.", True),
        ("| supply | 2.5% |", "| supply | 25% |", True),
        ("From 2009 to 2012.", "From 2012 to 2009.", False),
        ("updated: 2026-01-01", "updated: 2026-02-03", False),
        ("1. First", "2. First", False),
        ("See [[bip-32]].", "See [[bip-44]].", False),
        ("It began in 2009.", "It began in 2009, and had 5 users.", False),
    ],
)
def test_only_a_replaced_number_counts_as_changed(old, new, is_changed):
    assert has_changed_number(old, new) == is_changed


def test_no_changed_word_is_missing_from_a_word_diff():
    rng = random.Random(0)
    for _ in range(300):
        old = [[f"w{rng.randrange(999)}" for _ in range(rng.randrange(30))] for _ in range(6)]
        new = [[*words] for words in old if rng.random() < 0.9]
        for words in new:
            for _ in range(rng.randrange(3)):
                index = rng.randrange(len(words) + 1)
                words[index : index + rng.randrange(3)] = [f"n{rng.randrange(999)}"]
        texts = ["\n".join(map(" ".join, side)) for side in (old, new)]
        spans = [
            span for edit in WordDiffer(RenameIndex([])).diff_texts(*texts) for span in edit.spans
        ]
        before, after = (set(text.split()) for text in texts)
        for styles, words in ((REMOVALS, before - after), (ADDITIONS, after - before)):
            marked = " ".join(span.text for span in spans if span.style in styles)
            assert words <= set(marked.split())
