"""The parser and resolver, through lint, links and mv."""

import json
import os
import random
from urllib.parse import unquote

import pytest
import yaml

from wikitool.markdown.document import Document
from wikitool.markdown.links import TextEdit, split_destination

# Each link to docs/b.md from docs/a.md, and what it becomes when b moves to "new/c d.md".
LINK_REWRITES = {
    "[[b]]": "[[c d]]",
    "[[B]]": "[[c d]]",
    "[[ b |Bee]]": "[[ c d |Bee]]",
    "[[docs/b.md#Top#Sub]]": "[[new/c d.md#Top#Sub]]",
    "[[./b]]": "[[../new/c d]]",
    "![[b#^block]]": "![[c d#^block]]",
    "| x |\n|---|\n| [[b\\|Bee]] |": "| x |\n|---|\n| [[c d\\|Bee]] |",
    "| x |\n|---|\n| [[b|Bee]] |": "| x |\n|---|\n| [[c d|Bee]] |",
    "## See [[b]]": "## See [[c d]]",
    '[b](b.md#sub "b.md")': '[b](../new/c%20d.md#sub "b.md")',
    "[é](<./b.md>)": "[é](<../new/c d.md>)",
    "[t](/docs/b.md)": "[t](/new/c%20d.md)",
    "[t](b)": "[t](../new/c%20d)",
    "[![i](https://x.invalid/b.md)](b.md)": "[![i](https://x.invalid/b.md)](../new/c%20d.md)",
    "[t][r]\n\n[r]: b.md#top 'T'": "[t][r]\n\n[r]: ../new/c%20d.md#top 'T'",
    '<a href="b.md">t</a>': '<a href="../new/c%20d.md">t</a>',
    "[^1]\n\n[^1]: [[b]]": "[^1]\n\n[^1]: [[c d]]",
}
NOT_LINKS = [
    "`[[b]]` and `[[demo]]`",
    "```\n[[:digit:]] [[b]] [t](b.md)\n<<<<<<< a\n>>>>>>> b\n```",
    "    [[b]]",
    '<!-- [[b]] <a href="b.md"> -->',
    "%% [[b]]\n\n[[gone]] %%",
    "$[[b]]$",
    "\\[\\[b]]",
    "[[b\nb]]",
    "[t](https://x.invalid/b.md) [m](mailto:b.md) <https://x.invalid>",
]
TARGET = "# Top\n## Sub\ntext ^block\n"


def list_findings(wiki, *ignored):
    findings = wiki.run_json("lint", "--all")["findings"]
    return [
        (finding["kind"], finding["path"], finding["line"])
        for finding in findings
        if finding["kind"] not in ("orphan", "unindexed", *ignored)
    ]


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_mv_rewrites_every_link_syntax_and_no_other_byte(wiki, start, newline):
    def page(links, name):
        return (
            f'{start}---\nsee: "[[{name}]]"\n---\n' + "\n\n".join([*NOT_LINKS, *links]) + "\n"
        ).replace("\n", newline)

    wiki.write_files({"docs/a.md": page(LINK_REWRITES, "b"), "docs/b.md": TARGET})
    assert list_findings(wiki) == []
    assert len(wiki.run_json("links", "b")["in"]) == len(LINK_REWRITES) + 1
    assert wiki.run_json("mv", "docs/b", "new/c d")["links"] == len(LINK_REWRITES) + 1
    assert wiki.read_file("docs/a.md") == page(LINK_REWRITES.values(), "c d")
    assert wiki.read_file("new/c d.md") == TARGET and list_findings(wiki) == []


def test_mv_preserves_targets_of_outgoing_and_shadowed_links(wiki):
    wiki.write_files(
        {
            "x/a.md": "[s](s.md) [me](a.md#a) [gone](gone.png) [[#A]]\n# A",
            "x/s.md": "",
            "y/note.md": "",
            "z/p.md": "[[note]]",
        }
    )
    wiki.run_ok("mv", "x/a", "z/note")
    assert (
        wiki.read_file("z/note.md")
        == "[s](../x/s.md) [me](note.md#a) [gone](../x/gone.png) [[#A]]\n# A"
    )
    assert wiki.read_file("z/p.md") == "[[y/note]]"


def test_mv_refuses_destination_that_exists_in_another_case(wiki):
    wiki.write_files({"z/p.md": "", "x/s.md": ""})
    wiki.run("mv", "z/p", "x/S").assert_exit_code(1, "exists")


def test_mv_moves_directories_and_attachments(wiki):
    wiki.write_files(
        {
            "a.md": "![[x.png|200]] ![](f/x.png) [[f/b]] [d](f/)",
            "f/x.png": b"\0",
            "f/b.md": "![](x.png)",
        }
    )
    wiki.run_ok("mv", "f", "g")
    wiki.run_ok("mv", "g/x.png", "img/")
    assert wiki.read_file("a.md") == "![[x.png|200]] ![](img/x.png) [[g/b]] [d](g/)"
    assert wiki.read_file("g/b.md") == "![](../img/x.png)" and not (wiki.root / "f").exists()


def test_a_missing_heading_is_a_warning_and_still_a_backlink(wiki):
    wiki.write_files(
        {
            "a.md": '## Install `x`!\n## Twice\n## Twice\n<a id="here"></a>\n',
            "b.md": "[[a#install x!]] [t](a.md#install-x) [t](a.md#twice-1) [t](a.md#here)\n"
            "[[a#Setup]]\n[[a#^none]]",
        }
    )
    assert list_findings(wiki) == [("missing-heading", "b.md", 2), ("missing-heading", "b.md", 3)]
    assert len(wiki.run_json("links", "a")["in"]) == 6
    wiki.run_ok("lint")
    wiki.run_ok("links", "b").assert_exit_code(0, "broken: 2 links", "a#Setup (line 2)")


def test_duplicate_name_resolves_to_nearest_or_is_ambiguous(wiki):
    wiki.write_files({"en/c/x.md": "", "ru/c/x.md": "", "ru/a/p.md": "[[x]]", "top.md": "[[x]]"})
    assert wiki.run_json("links", "ru/a/p")["out"] == [{"path": "ru/c/x.md", "line": 1}]
    assert list_findings(wiki) == [("ambiguous", "top.md", 1)]


def test_fix_rewrites_alias_and_case_links(wiki):
    wiki.write_files(
        {
            "some-title.md": "---\naliases: [ST]\n---\n",
            "e\u0301.md": "",
            "a.md": "[[Some Title]] [[ST|it]] [t](Some-Title.md) [[É]]",
        }
    )
    assert [kind for kind, *_ in list_findings(wiki)] == ["alias", "alias", "case"]
    assert wiki.run_json("lint", "--fix")["counts"] == {"orphan": 1}
    assert (
        wiki.read_file("a.md")
        == "[[some-title|Some Title]] [[some-title|it]] [t](some-title.md) [[É]]"
    )


def test_malformed_files_are_reported_without_aborting(wiki):
    wiki.write_files(
        {
            "yaml.md": '---\ntitle: T\nsources: ["a.md"].md"]\n---\n[[gone]]',
            "deep.md": "---\na: " + "[" * 100_000 + "\n---\n",
            "rule.md": "---\n\nJust prose.\n\n---\n",
            "binary.md": b"\0\1",
            "latin.md": b"caf\xe9 [[gone]]",
            "huge.md": "x" * (11 << 20),
            "merge.md": "a\n<<<<<<< x\nb\n=======\nc\n>>>>>>> y\n",
            os.fsdecode(b"\xff.md"): "",
        }
    )
    (wiki.root / "loop.md").symlink_to("loop.md")
    (wiki.root / "up").symlink_to(".")
    os.mkfifo(wiki.root / "pipe.md")
    assert {(kind, path) for kind, path, _ in list_findings(wiki)} == {
        *(
            ("unreadable", f"{name}.md")
            for name in ("binary", "latin", "huge", "loop", "pipe", "\udcff")
        ),
        *(("front-matter", "yaml.md"), ("front-matter", "deep.md"), ("conflict", "merge.md")),
        *(("missing-page", "yaml.md"), ("missing-page", "latin.md")),
    }
    wiki.run("lint").assert_exit_code(1, "yaml.md:3", "10 MiB")
    wiki.run_ok("search", "prose").assert_exit_code(0, "rule.md")
    for name in ("binary", "huge", "loop", "pipe"):
        wiki.run("read", name).assert_exit_code(1, f"{name}.md")


def test_lint_is_capped(wiki):
    wiki.write_files({"a.md": "".join(f"[[gone-{n}]]\n" for n in range(5000))})
    assert (
        len(wiki.run("lint").assert_exit_code(1, "missing-page (5,000)", "4,950 more").stdout)
        < 3000
    )


def test_links_to_unscanned_files_are_probed(wiki):
    wiki.write_files({"a.md": "[o](../out/o.md) [h](.hidden/h.txt)"})
    assert len(list_findings(wiki)) == 2
    wiki.write_files({"../out/o.md": "", ".hidden/h.txt": ""})
    assert list_findings(wiki) == []


@pytest.mark.parametrize("seed", range(3))
def test_warm_and_cold_cache_give_equal_findings(wiki, seed):
    rng = random.Random(seed)
    names = [f"{directory}{name}" for directory in ("", "x/", "y/") for name in ("a", "b", "c-d")]

    def text():
        targets = [
            rng.choice([*names, "A", "C D", "Alias"]) + rng.choice(["", "#H1", "#H2"])
            for _ in range(4)
        ]
        header = rng.choice(["", "---\naliases: [Alias]\n---\n"])
        return f"{header}## H{rng.randint(1, 2)}\n[t]({rng.choice(names)}.md)\n" + " ".join(
            f"[[{t}]]" for t in targets
        )

    for _ in range(10):
        wiki.write_files({f"{name}.md": text() for name in rng.sample(names, 2)})
        (wiki.root / f"{rng.choice(names)}.md").unlink(missing_ok=True)
        warm = wiki.run_json("lint", "--all")
        (cache_path := wiki.root / ".wikitool/catalog.sqlite").rename(
            backup_path := cache_path.with_name("kept")
        )
        assert wiki.run_json("lint", "--all") == warm
        backup_path.replace(cache_path)


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("[[1]](b.md) [[2]](https://x.invalid/)", "[[1]](c.md) [[2]](https://x.invalid/)"),
        ("[[b]](a remark) [[3]]\n\n[3]: b.md", "[[c]](a remark) [[3]]\n\n[3]: c.md"),
        ("US$5 ([[b]]) or US$9, ($2[[b]]$) [[b]]", "US$5 ([[c]]) or US$9, ($2[[b]]$) [[c]]"),
        (
            '!!! note "T"\n\n    [t](b.md)\n\n    === "Tab"\n\n        [[b]]\n\n            [[b]]',
            '!!! note "T"\n\n    [t](c.md)\n\n    === "Tab"\n\n        [[c]]\n\n            [[b]]',
        ),
        (
            "???+ tip\n\n    ```\n    [[b]]\n    ```\n\n    [[b]]\n\nTerm\n\n:   One\n\n    [[b]]",
            "???+ tip\n\n    ```\n    [[b]]\n    ```\n\n    [[c]]\n\nTerm\n\n:   One\n\n    [[c]]",
        ),
        ("US$5 [[b]] and 6$.", "US$5 [[c]] and 6$."),
        ("<div markdown>\n[t](b.md)\n</div>", "<div markdown>\n[t](c.md)\n</div>"),
        ("<div markdown>\n[[1]](b.md)\n</div>", "<div markdown>\n[[1]](c.md)\n</div>"),
        ("<code>[[b]]</code> [t](b.html)", "<code>[[b]]</code> [t](c.html)"),
        ("[![i](//x.invalid/i?raw=1)](b.md?a#top)", "[![i](//x.invalid/i?raw=1)](c.md?a#top)"),
    ],
)
def test_links_are_parsed_in_commonmark_extensions(text, moved):
    page = Document(text.encode())
    names = {split_destination(link.syntax, link.destination)[0][0] for link in page.links}
    edits = [TextEdit(start, start + 1, "c") for start, _ in map(page.get_target_span, page.links)]
    assert names == {"b"}
    assert page.apply_edits(edits).decode() == moved


HEADER = """---
é: '[[b]] is b''s'
double: "[[b|the \\"b\\"]] and [t](b.md)"
escaped: "[[\\x62]]"
plain: see [[b]]
  too
bare: [[b]]
list:
  - [[b]]
  - "[[b]]"
block: |
  [[b]]
matrix: [[1, 2]]  # [[gone]]
---
"""


def test_links_in_front_matter_are_yaml_values(wiki):
    wiki.write_files({"a.md": HEADER, "b.md": ""})
    old = "b"
    for new in ("Today's page", 'The "big" one', "Rust: traits, a", "c"):
        assert wiki.run_json("mv", old, new)["links"] == 9
        fields = yaml.safe_load(wiki.read_file("a.md").split("---")[1])
        link = f"[[{new}]]"
        assert fields["é"] == f"{link} is b's"
        assert unquote(fields["double"]).replace("./", "") == f'[[{new}|the "b"]] and [t]({new}.md)'
        assert (fields["escaped"], fields["plain"]) == (link, f"see {link} too")
        assert fields["bare"] == fields["list"][0] and fields["bare"] in (link, [[new]])
        assert (fields["list"][1], fields["block"]) == (link, f"{link}\n")
        old = new
    assert list_findings(wiki) == []


def test_a_canvas_is_linted_and_rewritten(wiki):
    def build_canvas(file, heading, link):
        nodes = [
            {"type": "file", "file": file, "subpath": f"#{heading}"},
            {"type": "text", "text": f'# "T"\n\n[[{link}]]\n\n```\n[[b]]\n```'},
            {"type": "file", "file": "gone.md"},
        ]
        return json.dumps({"nodes": nodes}, indent=1)

    wiki.write_files({"m.canvas": build_canvas("x/b.md", "Top", "b"), "x/b.md": TARGET})
    assert list_findings(wiki) == [("missing-page", "m.canvas", 14)]
    wiki.run_ok("mv", "b", 'y/"c"')
    wiki.run_ok("mv", '"c"#Top', "#Start")
    assert wiki.read_file("m.canvas") == build_canvas('y/"c".md', "Start", '"c"')


def test_mv_reports_unrewritten_references(wiki):
    wiki.write_files(
        {
            "b.md": "",
            "a.md": "---\nup: b.md\nsee: [[b.md]]\n---\n",
            "raw/note.md": "`[[b]]`\n[[b]]",
            "AGENTS.md": "[t](b.md) [t](a.md)",
            "mkdocs.yml": "nav:\n  - A: a.md\n  - B: b.md\n  - sub/b.md\n",
        }
    )
    references = wiki.run_json("mv", "b", "c")["left"]
    locations = [(reference["path"], reference["line"]) for reference in references]
    assert locations == [("AGENTS.md", 1), ("a.md", 2), ("mkdocs.yml", 3), ("raw/note.md", 2)]


def test_fragments_match_anchors_of_other_renderers(wiki):
    headings = "## A { #one }\n## B {: #two .x}\n**D**{ #three }\n## E { id=four }\n"
    headings += "## Step 1: a/b\n## See [[b|it]]\n## C# tips\n"
    valid_links = "[t](#one) [t](#two) [t](#three) [t](#four) [t](#a) [t](#step-1-ab) [t](#fn:1)\n"
    valid_links += "[[#Step 1 a b]] [[#See b it]] [[#C tips]] [[#C# tips]]\n"
    wiki.write_files(
        {"a.md": f"{headings}\n{valid_links}[t](#step-1-a-b)\n[[#Step 2]]", "b.md": ""}
    )
    assert list_findings(wiki) == [("missing-heading", "a.md", 11), ("missing-heading", "a.md", 12)]


def test_a_github_wiki_has_the_label_first_and_flat_names(wiki):
    def build_home_page(name, spaced):
        wikilinks = f"[[Start|{name}#top]] [[{spaced}]] [[i.png|alt=x]] [[Web|https://x.invalid]]"
        return f"{wikilinks} [t]({name}) [t](/o/r/wiki/{name}) [t](../issues)\n[[Home|Gone]]"

    wiki.run_git("remote", "add", "origin", wiki.root.parent / "project.wiki.git")
    wiki.write_files(
        {"Home.md": build_home_page("Set-Up", "Set Up"), "x/Set-Up.md": "", "i.png": ""}
    )
    assert list_findings(wiki) == [("missing-page", "Home.md", 2)]
    wiki.run_ok("mv", "Set-Up", "y/Install")
    assert wiki.read_file("Home.md") == build_home_page("Install", "Install")


def test_obsidian_is_detected_from_gitignore(wiki):
    wiki.write_files({"files/i.png": "", "notes/a.md": "![](i.png)"})
    assert list_findings(wiki) == [("missing-file", "notes/a.md", 1)]
    wiki.write_files({".gitignore": ".obsidian/\r\n"})
    assert list_findings(wiki) == []
    wiki.run_ok("mv", "files/i.png", "img/j.png")
    assert wiki.read_file("notes/a.md") == "![](j.png)"


def test_mkdocs_links_resolve_in_a_subdirectory(empty_directory):
    empty_directory.run_git("init", "-q")
    links = "[a](/docs/{0}.md) [a](/{0}.md) [s](/src/s.py) [a](../../{0}/) [i](../i.md#built)"
    empty_directory.write_files(
        {"mkdocs.yml": "", "src/s.py": "", "docs/a.md": "", "docs/i.md": '--8<-- "x"'}
    )
    empty_directory.write_files({"docs/x/b.md": links.format("a")})
    empty_directory.root /= "docs"
    empty_directory.run_ok("init")
    assert list_findings(empty_directory) == []
    assert empty_directory.run_json("mv", "a", "y/c")["links"] == 3
    assert empty_directory.read_file("x/b.md") == links.format("y/c")


def test_mv_renames_a_heading_and_the_links_to_it(wiki):
    def build_pages(heading, text, slug, second):
        own = f"# A\r\n## {heading} {{#id}} ##\r\n[[#{text}]]\r\n### Sub\r\n## Old\r\n## Older\r\n"
        links = f"[[a#{text}|l]] [[a#A#{text}#Sub]] [t](a.md#{slug}) [[a#{slug}]]\n"
        links += f"[t](a.md#id) [t](a.md#{second}) [[a#Older]] [[c#Old]] `[[a#Old]]`"
        return {"a.md": own, "b.md": f"---\nsee: '[[a#{text}]]'\n---\n{links}"}

    before = build_pages("Old", "Old", "old", "old-1")
    before["b.md"] = before["b.md"].replace("[[a#old]]", "")
    wiki.write_files(before | {"c.md": "Old\n===\n"})
    wiki.run("mv", "a#Old", "a#New").assert_exit_code(1, "2 headings", "#old-1 (line 5)")
    wiki.run("mv", "a#old", "a#older").assert_exit_code(1, "already")
    wiki.run("mv", "a#old", "c#New").assert_exit_code(2, "same page")
    wiki.run("mv", "a#None", "a#New").assert_exit_code(1, "Its headings: A;")
    result = wiki.run_json("links", "a#old")
    assert [link["line"] for link in result["in"]] == [2, 4, 4, 4, 5, 3]
    assert result["out"] == [{"path": "a.md", "line": 3}]
    assert wiki.run_json("mv", "a#old", "a#New: one")["links"] == 6
    after = build_pages("New: one", "New one", "new-one", "old")
    assert wiki.read_file("a.md") == after["a.md"]
    assert wiki.read_file("b.md") == after["b.md"].replace("[[a#new-one]]", "")
    wiki.write_files({"d.md": "[t](c.md#old)"})
    wiki.run_ok("mv", "c#Old", "c#Maß's")
    assert wiki.read_file("d.md") == "[t](c.md#maßs)"
    assert wiki.read_file("c.md") == "Maß's\n===\n" and list_findings(wiki) == []


def test_a_private_name_is_written_into_no_published_page(wiki):
    public = "[[Plan]] [[p/secret#Top]]"
    secret = "---\naliases: [Plan]\n---\n# Top\n"
    wiki.write_files(
        {".gitignore": "p/\n", "p/secret.md": secret, "p/n.md": public, "a.md": public}
    )
    wiki.run_ok("lint", "--fix")
    wiki.run_ok("mv", "secret#Top", "#Layoffs").assert_exit_code(0, "a.md:1  a private name")
    wiki.run_ok("mv", "secret", "p/merger").assert_exit_code(0, "a.md:1  a private name")
    assert wiki.read_file("p/n.md") == "[[merger|Plan]] [[p/merger#Layoffs]]"
    assert wiki.read_file("a.md") == public


def test_mv_can_change_only_the_letter_case(wiki):
    wiki.write_files({"x/one.md": "", "a.md": "[[one]] [t](x/one.md)", "b.md": ""})
    wiki.run_ok("mv", "one", "x/One")
    wiki.run_ok("mv", "x", "X")
    assert wiki.read_file("a.md") == "[[One]] [t](X/One.md)"
    wiki.run_ok("mv", "b", "x/b")
    assert sorted(os.listdir(wiki.root / "X")) == ["One.md", "b.md"]
    wiki.run("mv", "One.md", "two").assert_exit_code(1, "no page One.md", "X/One.md")


def test_stray_brackets_hide_no_link():
    strays = b"[[" * 100_000
    page = Document(strays + b" [[a]] " + b"]]" * 100_000 + b" [t](b.md)")
    assert [link.destination for link in page.links] == ["a", "b.md"]


def test_headings_that_differ_only_in_symbols_are_distinct(wiki):
    wiki.write_files(
        {"a.md": "## C++\n## C\n", "b.md": "[[a#C]] [[a#C++]] [t](a.md#c) [t](a.md#c-1)"}
    )
    wiki.run_ok("mv", "a#C", "a#Rust")
    assert wiki.read_file("a.md") == "## C++\n## Rust\n"
    assert wiki.read_file("b.md") == "[[a#Rust]] [[a#C++]] [t](a.md#c) [t](a.md#rust)"
    wiki.run("mv", "a#Rust++", "a#Go").assert_exit_code(1, "no heading")
