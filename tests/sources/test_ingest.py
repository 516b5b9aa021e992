"""`ingest`, citation milestones, and the lint findings for changed sources."""

import hashlib
import json

import pytest

from documents import build_docx, build_pdf, build_text_run, draw_text

JAPANESE_SIDECAR = "> Note on this text: It is not UTF-8; read as ISO-2022-JP.\n\n日本語\n"
ENCRYPTION_TRAILER = (
    f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"
)


def ingest_file(wiki, *arguments, **options):
    (source,) = wiki.run_json("ingest", *arguments, **options)["sources"]
    return source


def list_outdated_pages(wiki):
    findings = wiki.run_json("lint", "--kind", "changed-source")["findings"]
    return [finding["path"] for finding in findings]


def test_each_format_is_stored_once_with_text_and_record(wiki):
    formats = {
        "a.PDF": (
            build_pdf(draw_text(20, 100, "Bees make honey")),
            "## Page 1\n\nBees make honey\n",
        ),
        "b.docx": (build_docx(build_text_run("Bees make honey")), "Bees make honey\n"),
        "c.html": (b"<script>x()</script><h2>Bees</h2><p><b>honey</b>", "## Bees\n\n**honey**\n"),
        "d.txt": (b"\xef\xbb\xbfBees make\r\nhoney\r\n", "Bees make\nhoney\n"),
        "d2.html": ("<meta charset=iso-2022-jp>日本語".encode("iso2022_jp"), JAPANESE_SIDECAR),
        "e.md": (b"Bees make honey", "Bees make honey"),
        "f.md": ("Bees make honey".encode("utf-16"), "Bees make honey\n"),
    }
    for directory in ("in", "copies"):
        wiki.write_files(
            {f"../{directory}/{name}": content for name, (content, _) in formats.items()}
        )
    sources = wiki.run_json("ingest", *(f"../in/{name}" for name in formats))["sources"]
    records = map(json.loads, wiki.read_file("raw/ingested.jsonl").splitlines())
    for name, source, record in zip(formats, sources, records, strict=True):
        content, text = formats[name]
        assert source["source"] == f"raw/{name}"
        assert (wiki.root / source["source"]).read_bytes() == content
        assert wiki.read_file(source["text"]) == text
        assert record["sha256"] == hashlib.sha256(content).hexdigest()
    files_before = wiki.read_all_files()
    result = wiki.run_ok("ingest", *(f"../copies/{name}" for name in formats))
    result.assert_exit_code(0, *(f"already have raw/{name}" for name in formats))
    assert wiki.read_all_files() == files_before


def test_source_paths_are_unique_visible_and_not_agent_configuration(wiki):
    config_names = ["AGENTS.md", "a/agents.MD", "Claude", "gemini.md", "Skill.md", "opencode.json"]
    names = ["论文.txt", "報告.txt", ".hidden", "###.txt", "|||.txt", "a/Same.txt", "b/same.txt"]
    names += ["x\ny.txt", "é" * 120, "ingested.jsonl", *config_names]
    wiki.write_files({f"../in/{name}": f"Text {number}" for number, name in enumerate(names)})
    sources = wiki.run_json("ingest", *(f"../in/{name}" for name in names))["sources"]
    stored_paths = [source["source"] for source in sources]
    assert len({path.casefold() for path in stored_paths}) == len(names)
    assert stored_paths[0] == "raw/论文.txt"
    assert [wiki.read_file(path) for path in stored_paths] == [
        f"Text {number}" for number in range(len(names))
    ]
    assert not any("/." in path for path in stored_paths)
    assert all(source["sha256"][:8] in source["source"] for source in sources[-len(config_names) :])


def test_invalid_files_are_reported_and_valid_ones_ingested(wiki):
    invalid_files = {
        "locked.pdf": (build_pdf(draw_text(20, 100, "x"), trailer=ENCRYPTION_TRAILER), "encrypted"),
        "scan.pdf": (build_pdf(""), "no text"),
        "cut.pdf": (b"%PDF-1.4\n", "damaged"),
        "empty.pdf": (b"", "empty"),
        "binary.md": (b"\0\1", "binary"),
        "fake.docx": (b"no zip", "damaged"),
        "huge.txt": (b"", "100 MiB"),
    }
    wiki.write_files({f"../{name}": content for name, (content, _) in invalid_files.items()})
    wiki.write_files({"../good.txt": "Good."})
    with (wiki.root.parent / "huge.txt").open("wb") as file:
        file.truncate(101 << 20)
    (wiki.root.parent / "loop").symlink_to("loop")
    files = [f"../{name}" for name in [*invalid_files, "loop", "good.txt"]]
    failures = wiki.run("ingest", *files, "--json").assert_exit_code(1).json["failed"]
    phrases = [*(phrase for _, phrase in invalid_files.values()), "symbolic links"]
    for failure, phrase in zip(failures, phrases, strict=True):
        assert phrase in failure["reason"]
    stored_paths = sorted(path.name for path in (wiki.root / "raw").iterdir())
    assert stored_paths == ["good.txt", "good.txt.md", "ingested.jsonl"]


@pytest.fixture
def long_source(wiki):
    """The JSON result of ingesting, from stdin, a page with a menu and two long sections."""
    paragraph = "<p>" + "Otters swim. " * 400
    page = f"<nav><a href=/>Home</a></nav><h2>Food</h2>{paragraph}<h2>Homes</h2>{paragraph}"
    return ingest_file(wiki, "-", "--name", "../otters.html", stdin=page)


def test_stdin_requires_a_name(wiki):
    wiki.run("ingest", "-", stdin="Text.").assert_exit_code(2, "--name")


def test_json_result_has_size_and_outline(wiki, long_source):
    text = wiki.read_file("raw/otters.html.md")
    assert (long_source["bytes"], long_source["lines"]) == (len(text), 9)
    sections = [(item["heading"], item["first"], item["last"]) for item in long_source["outline"]]
    assert sections == [("Food", 3, 6), ("Homes", 7, 9)]


def test_text_result_has_outline_warnings_and_instructions(wiki, long_source):
    result = wiki.run("ingest", long_source["source"])
    result.assert_exit_code(0, "7-9 ## Homes", "doubt: The site's menus", "instructions/ingest.md")


def test_next_step_omits_missing_instructions(wiki):
    (wiki.root / "instructions/ingest.md").unlink()
    assert "instructions/" not in wiki.run_ok("ingest", "-", "--name", "a.txt", stdin="A.").stdout


def test_hash_lines_in_plain_text_are_not_headings(wiki):
    text = "Steps\n=====\n\n# Mix\n\n# Bake\n\nServe warm.\n"
    source = ingest_file(wiki, "-", "--name", "cake.txt", stdin=text)
    assert [section["heading"] for section in source["outline"]] == ["Steps"]
    wiki.write_files({"a.md": "# Dish\n\nWarm."})
    hits = wiki.run_json("search", "warm")["results"]
    assert sorted(hit["heading"] for hit in hits) == ["", "Dish"]


def test_related_pages_share_the_subject_of_the_source(wiki):
    wiki.write_files({f"p{n}.md": f"The town of number {n} is on the river." for n in range(9)})
    wiki.write_files(
        {
            "bees.md": "# Bees\n\nBees make honey from the nectar of flowers.",
            "glossary.md": "# Glossary\n\n" + "Axle. Town. Gear. " * 99 + "Bees. Honey. Brakes.",
            "../hive.txt": "The bees of the hive turn nectar into honey. Bees like honey.",
            "../car.txt": "The engine of the car drives the wheels, and the brakes stop the car.",
        }
    )
    sources = wiki.run_json("ingest", "../hive.txt", "../car.txt")["sources"]
    assert [source["related"] for source in sources] == [["bees.md"], []]


def test_sidecar_from_older_converter_is_regenerated_once(wiki):
    original = b"<p>10<sup>6</sup> cells"
    record = {"name": "s.html", "sha256": hashlib.sha256(original).hexdigest(), "origin": "0"}
    wiki.write_files(
        {"raw/s.html": original, "raw/s.html.md": "106 cells\n", "page.md": "[[s.html]]"}
    )
    wiki.write_files({"raw/ingested.jsonl": json.dumps(record) + "\n"})
    restore_command = "wikitool restore 1-ingest raw/s.html.md"
    wiki.run_ok("ingest", "raw/s.html").assert_exit_code(
        0, "converted again", "page.md", "check the", restore_command
    )
    assert wiki.read_file("raw/s.html.md") == "10⁶ cells\n"
    wiki.run_ok(*restore_command.split()[1:])
    assert ingest_file(wiki, "raw/s.html")["status"] == "known"
    assert wiki.read_file("raw/s.html.md") == "106 cells\n"


@pytest.mark.parametrize(
    ("rule", "file"), [(".env", ".env"), ("drafts/", "drafts/x.txt"), ("raw/*.txt", "../x.txt")]
)
def test_publishing_a_private_source_requires_review(published, rule, file):
    published.write_files(
        {".git/info/exclude": f"{rule}\n", file: "Whispered.", "../open.csv": "Said."}
    )
    published.run_ok("ingest", file, "../open.csv").assert_exit_code(0, "needs a person's review")
    assert len(published.read_file("raw/ingested.jsonl").splitlines()) == 1
    assert ingest_file(published, file)["status"] == "known"
    refusal = published.run("publish", "--json").assert_exit_code(41).json
    assert [reason["rule"] for reason in refusal["reasons"]] == ["private"]


def test_converted_line_endings_are_not_a_new_edition(wiki):
    texts = {"lf.txt": b"one\ntwo\n", "crlf.txt": b"1\r\n2\r\n", "mixed.txt": b"a\r\nb\nc\n"}
    wiki.write_files({f"../{name}": text for name, text in texts.items()})
    wiki.write_files({"page.md": "[[lf.txt]] [[crlf.txt]] [[mixed.txt]]"})
    wiki.run_ok("ingest", *(f"../{name}" for name in texts))
    for ending in (b"\n", b"\r\n"):
        wiki.write_files(
            {f"raw/{name}": ending.join([*texts[name].split(), b""]) for name in texts}
        )
        assert list_outdated_pages(wiki) == []
        result = wiki.run_json("ingest", "../lf.txt", "../mixed.txt", "raw/crlf.txt")["sources"]
        assert {source["status"] for source in result} == {"known"}


@pytest.mark.parametrize(
    "citation",
    [
        "---\nsources: [raw/s.txt]\n---\n",
        "---\nsources:\n  - s\n---\n",
        "[[s.txt]]",
        "[t](raw/s.txt.md)",
        "See `raw/s.txt`.",
    ],
)
def test_first_citation_with_content_earns_one_milestone(wiki, citation):
    wiki.run_id = "agent"
    wiki.write_files({"../s.txt": "Source."})
    wiki.run_ok("ingest", "../s.txt")
    wiki.run_ok("log", "ingest raw/s.txt")
    assert wiki.run_json("lint")["counts"] == {"uncited-source": 1}
    assert wiki.run_json("status")["milestones"] == 0
    wiki.run_ok("write", "page", stdin=f"{citation.replace('See', 'Source:')}\n\n# Title\n")
    assert wiki.run_json("status")["milestones"] == 0
    for text in (f"{citation}\nA fact.", "Nothing.", f"{citation}\nA fact."):
        wiki.run_ok("write", "page", "--replace", stdin=text)
        assert wiki.run_json("status")["milestones"] == 1
    assert "uncited-source" not in wiki.run_json("lint")["counts"]


@pytest.mark.parametrize(
    ("edited_path", "outdated_before_ingest"), [("raw/s.txt", ["page.md"]), ("../s.txt", [])]
)
def test_page_citing_a_changed_source_is_outdated_until_edited(
    wiki, edited_path, outdated_before_ingest
):
    wiki.write_files({"../s.txt": "One.", "page.md": "[[s.txt]] [[other]]", "other.md": ""})
    wiki.run_ok("ingest", "../s.txt")
    wiki.write_files({edited_path: "Two."})
    assert list_outdated_pages(wiki) == outdated_before_ingest
    source = ingest_file(wiki, edited_path)
    assert (source["status"], wiki.read_file(source["text"])) == ("changed", "Two.\n")
    assert list_outdated_pages(wiki) == ["page.md"]
    wiki.run_ok("mv", "other", "renamed")
    (wiki.root / "page.md").rename(wiki.root / "moved.md")
    assert list_outdated_pages(wiki) == ["moved.md"]
    wiki.write_files({"moved.md": "[[s.txt]] says two."})
    assert list_outdated_pages(wiki) == []


@pytest.mark.parametrize(("start", "status"), [(10, "changed"), (100, "added")])
def test_reused_path_is_a_new_edition_only_with_similar_text(wiki, start, status):
    wiki.write_files({"../s.txt": " ".join(f"word{n}" for n in range(100)), "page.md": "[[s.txt]]"})
    wiki.run_ok("ingest", "../s.txt")
    wiki.write_files({"../s.txt": " ".join(f"word{n}" for n in range(start, start + 100))})
    assert ingest_file(wiki, "../s.txt")["status"] == status


def test_mv_refuses_to_move_a_source(wiki):
    wiki.write_files({"../s.txt": "Private."})
    wiki.run_ok("ingest", "../s.txt")
    wiki.run("mv", "raw/s.txt", "raw/old/").assert_exit_code(1, "sources stay where they are")


def test_rm_deletes_a_source_with_its_sidecar(wiki):
    wiki.run_ok("ingest", "-", "--name", "s.txt", stdin="Private.")
    assert wiki.run_json("rm", "raw/s.txt")["deleted"] == ["raw/s.txt", "raw/s.txt.md"]
