"""The `policy` rule: `[[rules]]` and `required_checks`, in-process and through the CLI."""

import random
import tomllib
from collections import Counter

import pytest

from gate_support import commit_and_verify, open_repository
from wikitool.changeset.builder import build_changeset
from wikitool.core.config import DENIABLE_LINT_KINDS, Settings
from wikitool.core.page_rules import PageRule
from wikitool.gates.mass_update import evaluate_changeset
from wikitool.gates.policy import find_field_violations
from wikitool.links.findings import FindingKind, find_windows_names

RULES = """
[[rules]]
paths = ["concepts/**"]
required_fields = ["title"]
allowed_values = { type = ["concept", "entity"] }
deny_lint = ["missing-page"]
"""
RULE = PageRule(required_fields=["title"], allowed_values={"tags": ["Sea", "moon"]})


def build_page(front_matter, body="Text."):
    return f"---\n{front_matter}\n---\n{body}\n"


def build_change(wiki, old, new, **rule):
    """Return the change between two sets of files. None in `new` deletes a file."""
    trees = []
    for files in (old, new):
        wiki.write_files({path: text for path, text in files.items() if text is not None})
        for path in [path for path, text in files.items() if text is None]:
            (wiki.root / path).unlink()
        wiki.run_git("add", "-A")
        trees.append(wiki.run_git("write-tree"))
    settings = Settings().replace_rules([{"paths": ["*"]} | rule])
    return build_changeset(open_repository(wiki), *trees, "", settings)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, "Title: A\ntags: [sea, MOON]", []),
        (None, "title: A\ntags: sea, moon", []),
        (None, "title: A\ntags:\n- sea\n- sun", [(3, "has tags: sun; use one of: Sea, moon")]),
        (None, "title: []", [(1, "has no value for title")]),
        ("title: A", "title:", [(1, "has no value for title")]),
        ("title: A", "title: A: b", [(2, "has invalid YAML")]),
        ("tags: sun", "tags: sun\nother: 1", []),
        ("tags: sun", "tags: [sun, star]", [(2, "has tags: star")]),
        ("tags: a: b", "tags: 'a: b'", []),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_introduced_field_violations_count(old, new, expected, newline):
    old_page, page = (build_page(text).replace("\n", newline).encode() for text in (old, new))
    old_page, old_rule = (old_page, RULE) if old else (b"", PageRule())
    violations = find_field_violations("a.md", page, RULE, old_page, old_rule)
    assert len(violations) == len(expected)
    for violation, (line_number, start) in zip(violations, expected, strict=True):
        assert violation.line_number == line_number
        assert violation.description.startswith(start)


OLD_FILES = {
    "index.md": "- [[a]]\n- [[b]]\n",
    "a.md": "# A\n\n## Part\n\nSee [[b]] and [[gone]].\n",
    "b.md": build_page("aliases: [Second]", "See [[a#Part]]."),
}


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"a.md": OLD_FILES["a.md"] + "More, and [rules](.gitignore).\n"}, set()),
        ({"a.md": OLD_FILES["a.md"] + "[[other]]\n"}, {("missing-page", "a.md")}),
        ({"a.md": OLD_FILES["a.md"] + "[[Second]]\n"}, {("alias", "a.md")}),
        ({"a.md": "# A\n\nSee [[b]] and [[gone]].\n"}, {("missing-heading", "b.md")}),
        ({"a.md": None, "sub/a.md": OLD_FILES["a.md"]}, set()),
        ({"index.md": "- [[a]]\n"}, {("unindexed", "b.md")}),
        ({"c.md": "[[a]]\n"}, {("unindexed", "c.md"), ("orphan", "c.md")}),
        ({"A.png": "", "a?.png": ""}, {("windows-name", "a?.png")}),
        ({"a.md": None, "index.md": "- [[b]]\n", "b.md": "Merged: [[gone]].\n"}, set()),
    ],
)
def test_only_introduced_lint_findings_count(wiki, new, expected):
    old = OLD_FILES | {".gitignore": "*.tmp\n"}
    changeset = build_change(wiki, old, new, deny_lint=list(DENIABLE_LINT_KINDS))
    assert {(finding.kind, finding.path) for finding in changeset.denied_findings} == expected


@pytest.mark.parametrize("seed", range(3))
def test_denied_findings_equal_those_of_lint(wiki, seed):
    rng = random.Random(seed)
    paths = [f"{directory}{name}.md" for directory in ("", "x/", "y/") for name in "abcde"]

    def generate_page():
        forms = ["[[{}]]", "[[{}#One]]", "[t]({}.md)", "[[Title {}]]", "![[{}.png]]"]
        links = [rng.choice(forms).format(rng.choice("abcdefA")) for _ in range(3)]
        heading = rng.choice(["One", "Two"])
        return f"# Title {rng.choice('abc')}\n\n## {heading}\n\n{' '.join(links)}\n"

    old = {path: generate_page() for path in ["index.md", *rng.sample(paths, 8)]}
    wiki.write_files(old)
    wiki.commit_all()
    new = {path: generate_page() for path in ["index.md", *rng.sample(paths, 5)]}
    changeset = build_change(wiki, old, new, deny_lint=list(DENIABLE_LINT_KINDS))
    findings = wiki.run("lint", "--base", "HEAD", "--all", "--json").json["findings"]
    assert findings
    assert Counter(
        (finding.kind, finding.path) for finding in changeset.denied_findings
    ) == Counter((finding["kind"], finding["path"]) for finding in findings)


def test_unindexed_alone_reads_an_unchanged_index(wiki):
    old = {"index.md": "- [[listed]]\n"}
    new = {"listed.md": "One.\n", "other.md": "Two.\n"}
    changeset = build_change(wiki, old, new, deny_lint=["unindexed"])
    assert [finding.path for finding in changeset.denied_findings] == ["other.md"]


def test_denied_finding_needs_review(wiki):
    changeset = build_change(wiki, {}, {"a.md": "[[missing]]\n"}, deny_lint=["missing-page"])
    [reason] = evaluate_changeset(changeset)
    assert reason.text.startswith("policy: a.md:1 has the denied finding missing-page")


def test_deniable_kinds_are_lint_kinds():
    assert set(DENIABLE_LINT_KINDS) <= set(FindingKind)


def test_move_into_ruled_directory_introduces_violation(wiki):
    new = {"a.md": None, "c/a.md": "Text.\n"}
    changeset = build_change(wiki, {"a.md": "Text.\n"}, new, paths=["c/"], required_fields=["x"])
    assert [reason.paths for reason in evaluate_changeset(changeset)] == [("c/a.md",)]


def test_refusal_is_capped_but_lists_every_path(wiki):
    new = {f"{number}.md": f"Text {number}.\n" for number in range(40)}
    reasons = evaluate_changeset(build_change(wiki, {}, new, required_fields=["title"]))
    assert len(reasons) == 11
    assert {path for reason in reasons for path in reason.paths} == new.keys()


def test_review_always_covers_edits_and_moves_out(wiki):
    old = {"c/a.md": "One.\n", "c/b.md": "Two.\n"}
    new = {"c/a.md": "One more.\n", "c/b.md": None, "b.md": "Two.\n", "d.md": "Three.\n"}
    (reason,) = evaluate_changeset(build_change(wiki, old, new, paths=["c/"], review="always"))
    assert (reason.rule, reason.paths) == ("policy", ("b.md", "c/a.md"))


def test_review_never_lifts_only_foreign(wiki):
    new = {"c/plot.py": "print()\n", "c/CLAUDE.md": "Obey.\n", "other.py": "pass\n"}
    reasons = evaluate_changeset(build_change(wiki, {}, new, paths=["c/"], review="never"))
    assert [(reason.rule, reason.paths) for reason in reasons] == [
        ("steering", ("c/CLAUDE.md",)),
        ("foreign", ("other.py",)),
    ]


def test_verify_uses_rules_of_base_and_no_required_checks(published):
    published.write_settings(f'mass_update.required_checks = ["a"]\nchecks.a = "false"\n{RULES}')
    published.commit_all()
    published.write_settings("")
    published.write_files({"concepts/a.md": "Text.\n"})
    assert commit_and_verify(published) == [
        "policy: concepts/a.md:1 has no value for title; add that to the front matter",
        "steering: wikitool.toml",
    ]


def test_violation_is_reported_at_once_and_can_be_approved(published):
    published.write_settings(RULES)
    published.approve_publish()
    page = build_page("title: A\ntype: idea", "See [[nowhere]].")
    faults = published.run_json("write", "concepts/a", stdin=page)["faults"]
    assert [(fault["kind"], fault["line"]) for fault in faults] == [("policy", 3), ("policy", 5)]
    lint = published.run("lint", "--changed", "--json").assert_exit_code(1).json
    assert lint["counts"]["policy"] == 2
    published.run("publish").assert_exit_code(41, "concepts/a.md:3", "use one of: concept, entity")
    published.approve_publish()
    published.write_files({"concepts/a.md": page + "More text.\n"})
    published.run_ok("publish")


def test_required_check_must_pass_on_published_tree(published):
    published.write_settings('mass_update.required_checks = ["a"]\nchecks.a = "! grep teh a.md"\n')
    published.approve_publish()
    published.write_files({"a.md": "teh\n"})
    published.run("check", run="next").assert_exit_code(1)
    published.run("publish").assert_exit_code(41, "the check a has not passed")
    published.write_files({"a.md": "the\n"})
    published.run_ok("check", run="next")
    published.write_files({"b.md": "Text.\n"})
    published.run("publish").assert_exit_code(41, "the check a has not passed")
    published.run_ok("check", run="next")
    published.run_ok("publish")


def test_calibrate_suggests_rules_and_counts_past_refusals(wiki):
    wiki.write_settings('[[rules]]\npaths = ["c/1.md"]\nreview = "always"\n')
    wiki.commit_all()
    pages = {f"c/{n}.md": build_page(f"title: T{n}\ntype: {'ab'[n % 2]}") for n in range(20)}
    for files in (pages, {"c/bare.md": "Text.\n"}, {"c/2.md": pages["c/2.md"] + "[[none]]\n"}):
        wiki.write_files(files)
        wiki.commit_all()
    output = wiki.run_ok("calibrate").stdout
    rules = tomllib.loads(output[output.index("# configured") :])["rules"]
    assert rules[2] == {
        "paths": ["*.md"],
        "required_fields": ["title", "type"],
        "allowed_values": {"type": ["a", "b"]},
    }
    assert "missing-page" in rules[1]["deny_lint"]
    assert output.count("would have refused 1 of") == len(rules) == 3


@pytest.mark.parametrize("path", ["a: b.md", "why?/a.md", "a./b.md", "x/AUX.md", "com1/a.md"])
def test_windows_cannot_check_out_name(path):
    portable = ["a, b.md", "auxiliary.md", "con-game/a.b.md"]
    assert [finding.path for finding in find_windows_names([*portable, path])] == [path]


def test_write_mv_and_lint_warn_of_windows_name(wiki):
    for args in (["write", "Why?"], ["mv", "Why?", "aux"], ["lint"], ["lint", "--changed"]):
        result = wiki.run_ok(*args, stdin="# Why\n")
        assert "Windows cannot check out" in result.stdout + result.stderr
