"""Editing JSON settings that contain comments."""

import json
import random

import pytest

from wikitool.agents.settings import parse_json_with_comments, rewrite_json


def generate_settings(rng, depth=3):
    leaves = [1, "a // b", '"}', [], [{"x": None}], "é\\"]
    return {
        key: generate_settings(rng, depth - 1) if rng.randrange(depth) else rng.choice(leaves)
        for key in rng.sample(["a", "b,", "/*", "}"], rng.randrange(4))
    }


def format_with_comments(rng, settings):
    return f"/* {{ */{json.dumps(settings, indent=rng.choice([None, 1]))} // }}\n"


@pytest.mark.parametrize("seed", range(3))
def test_rewrite_with_equal_values_preserves_text(seed):
    rng = random.Random(seed)
    for _ in range(300):
        settings = generate_settings(rng)
        text = format_with_comments(rng, settings)
        assert rewrite_json(text, settings) == text


@pytest.mark.parametrize("seed", range(3))
def test_rewritten_text_parses_to_new_values(seed):
    rng = random.Random(seed)
    for _ in range(300):
        text = format_with_comments(rng, generate_settings(rng))
        expected = generate_settings(rng)
        assert parse_json_with_comments(rewrite_json(text, expected)) == expected
