"""The damage rule, on file contents and on changesets built from git objects."""

import os
import random

import pytest

from gate_support import commit_and_verify, list_reasons
from wikitool.core.config import Settings
from wikitool.gates.damage import check_file_damage

FRONT_MATTER = "---\ntitle: Tides\ntags: [sea]\n---\n"


def generate_prose(seed, paragraphs=6, sentences=3):
    """Return seeded text with one paragraph per line, and a few common words among rare ones."""
    rng = random.Random(seed)

    def generate_sentence():
        rare_words = (f"w{rng.randrange(10**6)}" for _ in range(8))
        return "The {} of {} {} and {} {} is {} {} {}.".format(*rare_words)

    lines = (" ".join(generate_sentence() for _ in range(sentences)) for _ in range(paragraphs))
    return "".join(f"{line}\n\n" for line in lines)


def add_line_numbers(text, prefix):
    return "".join(prefix.format(n) + line for n, line in enumerate(text.splitlines(True), 1))


BODY = generate_prose("tides")
PAGE = f"{FRONT_MATTER}# Tides\n\n{BODY}"
FIRST_HALF = BODY[: BODY.index("\n\n", len(BODY) // 2 - 50) + 2]
SECOND_HALF = BODY.removeprefix(FIRST_HALF)


def list_damage_labels(new, old=PAGE, name="tides.md", **others):
    files = {name: (old and old.encode(), new.encode())}
    files |= {f"{other}.md": (None, text.encode()) for other, text in others.items()}
    return [reason.label for reason in check_file_damage(files, Settings())]


TEXT_LOST, TOOL_ARTIFACT, FRONT_MATTER_LOST = "text lost", "a tool's debris", "front matter lost"


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (f"{FRONT_MATTER}# Tides\n\nA short new page.\n", [TEXT_LOST]),
        (PAGE.replace(SECOND_HALF, ""), [TEXT_LOST]),
        (f"{FRONT_MATTER}# Tides\n\n{generate_prose('other')}", [TEXT_LOST]),
        (f"{FRONT_MATTER}# Moons\n\n{generate_prose('other', 20)}", [TEXT_LOST]),
        ("", [TEXT_LOST, FRONT_MATTER_LOST]),
        (f"# Tides\n\n{BODY}", [FRONT_MATTER_LOST]),
        (f"Here is the page:\n\n{PAGE}", [FRONT_MATTER_LOST]),
        (PAGE.replace("]\n---\n", "]\n"), [FRONT_MATTER_LOST]),
        (add_line_numbers(PAGE, "{:6}→"), [TOOL_ARTIFACT, FRONT_MATTER_LOST]),
        (add_line_numbers(PAGE, "{:6}\t"), [TOOL_ARTIFACT, FRONT_MATTER_LOST]),
        (add_line_numbers(PAGE, "{:05}| "), [TOOL_ARTIFACT, FRONT_MATTER_LOST]),
        (PAGE.replace(SECOND_HALF, add_line_numbers(SECOND_HALF, "    {}|")), [TOOL_ARTIFACT]),
        (PAGE + "... rest unchanged ...\n", [TOOL_ARTIFACT]),
        (PAGE + "<!-- The rest of the file remains the same -->\n", [TOOL_ARTIFACT]),
        (PAGE + "[... existing content ...]\n", [TOOL_ARTIFACT]),
        (PAGE + "[... 312 lines truncated ...]\n", [TOOL_ARTIFACT]),
        (PAGE + "It ends mid-sent... [truncated]\n", [TOOL_ARTIFACT]),
        (PAGE + "File unchanged since last read. Refer to that.\n", [TOOL_ARTIFACT]),
        (PAGE + "（其余内容保持不变）\n", [TOOL_ARTIFACT]),
        (PAGE + "[Truncated at 2,000 characters]\n", [TOOL_ARTIFACT]),
        (PAGE + "(truncated)\n", [TOOL_ARTIFACT]),
        (PAGE + "[truncated content]\n", [TOOL_ARTIFACT]),
        (PAGE + "... truncated from 9,000 characters\n", [TOOL_ARTIFACT]),
    ],
    ids=range(23),
)
def test_damage_is_detected_with_any_line_ending_or_bom(new, expected):
    assert list_damage_labels(new) == expected
    assert (
        list_damage_labels("\ufeff" + new.replace("\n", "\r\n"), PAGE.replace("\n", "\r\n"))
        == expected
    )


@pytest.mark.parametrize(
    "new",
    [
        PAGE + generate_prose("more"),
        PAGE.replace(BODY.split("\n")[0], generate_prose("revised", 1)),
        PAGE.replace(". ", ".\n"),
        f"{FRONT_MATTER}# Tides\n\n{SECOND_HALF}{FIRST_HALF}",
        f"{FRONT_MATTER}# Tides\n\n{FIRST_HALF}{generate_prose('expanded', 20)}",
        PAGE + "```\n" + add_line_numbers("# A\n\nB\n", "{:6}→") + "... rest unchanged ...\n```\n",
        PAGE + add_line_numbers("# A\n\nB\n", "{:6}→"),
        PAGE + "Agents write `[... 3 lines truncated ...]` at times.\n",
        PAGE + "The rest of the file is unchanged by the tide. The output is truncated too.\n",
        PAGE + "## Truncated\n\n- truncated\n- Content truncated at the paywall (5,000 words)\n",
        PAGE + "n | what\n--|--\n1 | one\n2 | two\n3 | three\n",
        PAGE + "1: one\n2: two\n3: three\n",
        PAGE + "- [[truncated-svd]] is fast\n- [Truncated SVD](svd.md)\n",
    ],
    ids=range(13),
)
def test_ordinary_edits_and_quotations_pass(new):
    assert list_damage_labels(new) == []


def test_unrelated_overwrite_has_lower_threshold_than_revision():
    links = "## Causes\n\n[[moon]], [[sun]], [wind](wind.md), https://example.invalid/sea\n"
    old = f"# Tides\n\n{BODY}{links}"
    longer = generate_prose("tides", 2) + generate_prose("more", 9)
    assert list_damage_labels(f"# Tides (of the sea)\n\n{longer}{links}", old) == []
    assert list_damage_labels(f"# Tides\n\n{longer}## Others\n\n[[moon]]\n", old) == [TEXT_LOST]
    assert list_damage_labels(f"# Moons\n\n{longer}{links}", old) == [TEXT_LOST]


def test_removed_log_entry_is_damage_unless_archived():
    first, second, third = (f"## [2026-01-0{n}] ingest\n{generate_prose(n, 3)}" for n in (1, 2, 3))
    log = BODY + first + second
    assert list_damage_labels(BODY + first + third, log, "log.md") == [TEXT_LOST]
    assert list_damage_labels(BODY + first + third, log, "log.md", archive=second) == []
    assert list_damage_labels(BODY + second + third, log, "log.md") == []
    assert list_damage_labels(log.replace("01-02] ingest", "01-04] Ingest"), log, "log.md") == []


def test_rolling_log_may_drop_only_oldest_entries():
    def build_log(*days):
        return BODY + "".join(
            f"## [2026-01-0{int(day)}] {day}\n{generate_prose(day, 3)}" for day in days
        )

    assert list_damage_labels(build_log(1.1, 1.3), build_log(1.1, 1.2), "log.md") == [TEXT_LOST]
    assert list_damage_labels(build_log(3, 2, 1.2), build_log(2, 1.2, 1.1), "log.md") == []
    assert list_damage_labels(build_log(4, 1, 3), build_log(2, 1, 3), "log.md") == [TEXT_LOST]
    assert list_damage_labels(build_log(6, 5, 4), build_log(5, 4, 3, 2, 1), "log.md") == [TEXT_LOST]
    assert list_damage_labels(build_log(3, 1), build_log(2, 1), "log.md") == [TEXT_LOST]


def test_short_page_may_be_expanded_but_not_emptied():
    short = "# Tide\n\nThe sea rises and falls twice a day, pulled by the moon and the sun.\n"
    assert list_damage_labels("# Tide\n\nTODO\n", short) == [TEXT_LOST]
    assert list_damage_labels("\n", "# Tide\n") == [TEXT_LOST]
    assert list_damage_labels(f"# Tide\n\n{BODY}", short) == []
    assert list_damage_labels(
        "# 潮汐\n\n待补\n", "# 潮汐\n\n海水每天涨落两次，这是月球和太阳的引力造成的。\n"
    ) == [TEXT_LOST]


def test_tool_artifacts_are_checked_only_in_added_lines_of_pages():
    text = add_line_numbers(f"# Tides\n\n{BODY}", "{:6}|")
    assert list_damage_labels(text, None) == [TOOL_ARTIFACT]
    assert list_damage_labels(text, f"# Tides\n\n{BODY}", "index.md") == [TOOL_ARTIFACT]
    assert list_damage_labels(text, None, "raw/tides.md") == []
    assert list_damage_labels(text + "One more line.\n", text) == []


def test_scratch_page_may_be_overwritten():
    assert list_damage_labels("# Now\n", BODY, "wiki/hot.md") == []
    assert list_damage_labels("# Now\n", BODY, "wiki/shot.md") == [TEXT_LOST]


@pytest.mark.parametrize("seed", range(20))
def test_text_that_moves_is_not_lost(seed):
    rng = random.Random(seed)
    sentences = BODY.replace("\n\n", " ").strip().removesuffix(".").split(". ")
    pages = {name: [] for name in "abc"}
    for sentence in sentences:
        pages[rng.choice("abc")].append(f"{sentence}.")
    split = {
        name: rng.choice([" ", "\n", "\n- "]).join(page_sentences)
        for name, page_sentences in pages.items()
    }
    stub = f"{FRONT_MATTER}# Tides\n\nSee [[a]], [[b]] and [[c]].\n"
    assert list_damage_labels(stub, **split) == []
    assert list_damage_labels(stub, a=generate_prose(seed, 30)) == [TEXT_LOST]


def test_merge_of_overlapping_pages_is_not_damage():
    files = {"a.md": (BODY, "See [[b]].\n"), "b.md": (FIRST_HALF, BODY)}
    versions = {path: (old.encode(), new.encode()) for path, (old, new) in files.items()}
    assert check_file_damage(versions, Settings()) == []


def test_refusal_names_a_fix_that_needs_no_approval(published):
    published.write_files({"tides.md": PAGE})
    published.run_ok("publish")
    published.write_files({"tides.md": f"{FRONT_MATTER}# Tides\n\nNew.\n"})
    refusal = published.run("publish", "--json").assert_exit_code(41).json
    text = "damage: tides.md lost 216 of its 221 words, which no other page gained"
    assert refusal["reasons"] == [{"rule": "damage", "text": text, "paths": ["tides.md"]}]
    assert refusal["next"].startswith("Put the lost text back")
    published.write_files({"tides.md": PAGE + "New.\n"})
    published.run_ok("publish")


def test_a_large_split_merge_or_archive_passes(published):
    parts = [generate_prose(part, 300, 1) for part in range(4)]
    published.write_files(
        {f"{n}.md": part for n, part in enumerate(parts)} | {"log.md": generate_prose("log", 40)}
    )
    assert commit_and_verify(published) == []
    published.write_files(
        {f"{n}.md": "See [[all]].\n" for n in range(4)} | {"all.md": "".join(parts)}
    )
    published.write_files({"log.md": "# Log\n", "log-2026.md": generate_prose("log", 40)})
    assert commit_and_verify(published) == []
    published.write_files({f"{n}.md": part for n, part in enumerate(parts)} | {"all.md": "# All\n"})
    assert commit_and_verify(published) == []


def test_links_broken_by_deletion_or_rename_are_reported(published):
    pages = {
        "Sea Level.md": "---\naliases: [Datum]\n---\nText.\n",
        "Море.md": "Море.\n",
        "img/wave.png": b"\0wave",
        "a/rel.md": "[up](../p/1.md), and enough other words for git to see a rename.\n",
        "wiki.md": "[[sea level]] [[море]] [[never-there]]\n",
        "path.md": "\n[x](Sea%20Level.md) ![x](img/wave.png)\n",
        "alias.md": "[[Datum]]\n",
        os.fsdecode(b"odd\n\xff[*].md"): "Odd.\n",
        "twin.md": "A stub.\n",
        "whole.md": "---\naliases: [twin]\n---\nIts links are [[twin]].\n",
        "code.md": "`[[Sea Level]]`\n",
        "log.md": "# Log\n\n[[Sea Level]] [[p/2]]\n",
    }
    published.write_files(pages)
    published.commit_all()
    published.delete_pages([2])
    published.run_git("rm", "-q", "twin.md", "odd*")
    assert list_reasons(published) == []
    published.run_git("rm", "-q", "Sea Level.md", "img/wave.png")
    published.run_git("mv", "Море.md", "Ocean.md")
    published.run_git("mv", "a/rel.md", "rel.md")
    assert [
        text.removeprefix("damage: a delete or rename broke ") for text in list_reasons(published)
    ] == [
        "3 links to Sea Level.md, at alias.md:1, path.md:2, wiki.md:1",
        "1 link to img/wave.png, at path.md:2",
        "1 link to p/1.md, at rel.md:1",
        "1 link to Море.md, at wiki.md:1",
    ]


@pytest.mark.parametrize(
    ("path", "title", "link"),
    [("ebb.md", "Ebb", "ebb"), ("ebb.md", "Tides", None), ("sea/tides.md", "Ebb", None)],
    ids=["link", "title", "file name"],
)
def test_damage_follows_a_page_through_a_rename(published, path, title, link):
    published.write_files(
        {"tides.md": f"# Tides\n\n{BODY}", "a.md": "See [[tides]].\n" if link else "A"}
    )
    published.commit_all()
    published.run_git("rm", "-q", "tides.md")
    published.write_files(
        {path: f"# {title}\n\nA stub.\n", "a.md": f"See [[{link}]].\n" if link else "A"}
    )
    [reason] = list_reasons(published)
    assert reason.startswith(f"damage: {path} (was tides.md) lost 21")


def test_split_under_new_names_is_not_damage(published):
    published.write_files({"tides.md": f"# Tides\n\n{BODY}", "a.md": "See [[tides]].\n"})
    published.commit_all()
    published.run_git("rm", "-q", "tides.md")
    parts = {f"part{index}.md": f"{line}\n" for index, line in enumerate(BODY.split("\n\n")[:-1])}
    published.write_files(parts | {"hub.md": "# Tides\n", "a.md": "See [[hub]].\n"})
    assert list_reasons(published) == []


def test_unrelated_new_page_does_not_succeed_a_deleted_one(published):
    published.write_files({"tides.md": PAGE, "a.md": "- [[tides]]\n"})
    published.commit_all()
    published.run_git("rm", "-q", "tides.md")
    published.write_files({"moons.md": "# Moons\n", "a.md": "- [[moons]]\n"})
    assert list_reasons(published) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (BODY, "Nothing to report.\n", ["source overwritten"]),
        (BODY, generate_prose("other"), ["source overwritten"]),
        (BODY, "", ["source overwritten"]),
        (BODY, BODY + generate_prose("more"), []),
        (BODY, BODY.replace("The", "A", 2), []),
        ("", BODY, []),
    ],
    ids=["stub", "other text", "emptied", "appended", "corrected", "filled"],
)
def test_overwritten_text_source_is_damage(old, new, expected):
    files = {"raw/gauge.txt": (old.encode(), new.encode())}
    assert [reason.label for reason in check_file_damage(files, Settings())] == expected


def test_source_split_into_two_is_not_damage():
    assert list_damage_labels(FIRST_HALF, BODY, "raw/a.md", **{"raw/b": SECOND_HALF}) == []


def test_overwritten_binary_source_is_damage_unless_it_is_scratch(published):
    published.write_settings('[mass_update]\nscratch_pages = ["latest.png"]\n')
    published.write_files({"raw/scan.png": b"\0one", "raw/latest.png": b"\0two"})
    published.commit_all()
    published.write_files({"raw/scan.png": b"\0three", "raw/latest.png": b"\0four"})
    assert commit_and_verify(published) == ["damage: the source raw/scan.png has other content"]
