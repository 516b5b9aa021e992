"""Whatever clones, runs and editors do, no line is lost and no restricted line is published."""

import os
import random
import threading
import zipfile
import zlib
from collections import Counter
from contextlib import contextmanager
from itertools import count, product

import pytest

from support import ALLOWLIST

PAGE_COUNT = 6
WORDS = ["".join(letters) for letters in product("bdfgklmn", "aeiou", "prstvz", "aeiou")]
CONFLICT_MARKERS = ("<<<<<<< ", "=======", ">>>>>>> ")


def test_page_changed_since_read_is_not_replaced(published):
    for run in ("a", "b"):
        published.run_ok("read", "p/0", run=run)
    published.run_ok("write", "p/0", "--replace", stdin="Alpha.\n", run="a")
    for _ in range(2):
        refused = published.run("write", "p/0", "--replace", stdin="Beta.\n", run="b")
        refused.assert_exit_code(1, "has changed since", "wikitool read p/0.md")
    assert published.read_file("p/0.md") == "Alpha.\n"
    published.run_ok("read", "p/0", run="b")
    published.run_ok("mv", "p/0", "q", run="b")
    published.run_ok("write", "q", "--replace", stdin="Alpha and beta.\n", run="b")
    published.write_files({"q.md": "Typed.\n"})
    published.run("write", "q", "--replace", stdin="Beta.\n", run="b").assert_exit_code(1)
    published.run_ok("write", "q", "--replace", stdin="Never read.\n", run="c")


def test_sync_preserves_concurrent_edit(published):
    other = published.create_clone("other")
    other.write_files({"p/0.md": "Theirs.\n" + other.build_page(0)})
    other.run_ok("publish")
    # git runs this filter when sync checks out the remote version, after reading the local one.
    filter_command = (
        f"[ -e ../typed ] || echo Typed. | tee ../typed >> {published.root}/p/0.md; cat"
    )
    published.run_git("config", "filter.editor.smudge", filter_command)
    published.write_files({".git/info/attributes": "p/0.md filter=editor\n"})
    published.run_ok("sync")
    assert published.read_file("p/0.md") == f"Theirs.\n{published.build_page(0)}Typed.\n"


class RandomWorkload:
    """Clones that run random commands, and the lines that they have written."""

    def __init__(self, first, seed, clones):
        self.rng = random.Random(seed)
        self.numbers = count()
        self.written_lines = []
        first.delete_pages(range(PAGE_COUNT, 60))
        first.write_settings("[mass_update]\ndeleted = 99\nhalved = 99\n")
        first.approve_publish()
        self.wikis = [first, *(first.create_clone(f"clone-{n}") for n in range(1, clones))]

    def generate_line(self):
        return f"Line {next(self.numbers)} is here.\n"

    def run_step(self):
        wiki = self.rng.choice(self.wikis)
        run = self.rng.choice(["first", "second"])
        page = self.rng.choice(self.list_pages(wiki) or ["p/0.md"])
        actions = [
            self.extend_page,
            self.overwrite_page,
            self.move_page,
            self.remove_page,
            self.restore_snapshot,
            self.add_log_entry,
        ]
        action = self.rng.choice(actions + 2 * [self.sync_and_publish])
        with self.edit_concurrently(
            wiki, page if self.rng.random() < 0.5 else f"p/{PAGE_COUNT}.md"
        ):
            action(wiki, run, page)

    def list_pages(self, wiki):
        return sorted(path for path in wiki.read_all_files() if path.startswith("p/"))

    def extend_page(self, wiki, run, page):
        self.overwrite_page(wiki, run, page, wiki.run("read", page, run=run).stdout)

    def overwrite_page(self, wiki, run, page, start=""):
        line = self.generate_line()
        if wiki.run("write", page, "--replace", stdin=start + line, run=run).exit_code == 0:
            self.written_lines.append(line)

    def move_page(self, wiki, run, page):
        wiki.run("mv", page, f"p/moved-{next(self.numbers)}", run=run)

    def remove_page(self, wiki, run, page):
        wiki.run("rm", page, run=run)

    def restore_snapshot(self, wiki, run, page):
        snapshots = sorted((wiki.root / ".wikitool/snapshots").glob("*.zip"))
        if snapshots:
            wiki.run("restore", self.rng.choice(snapshots).stem, run=run)

    def add_log_entry(self, wiki, run, page):
        line = self.generate_line()
        wiki.run("index", run=run)
        if wiki.run("log", line, run=run).exit_code == 0:
            self.written_lines.append(line)

    def sync_and_publish(self, wiki, run, page):
        wiki.run("sync", run=run)
        wiki.run("publish", run=run)

    @contextmanager
    def edit_concurrently(self, wiki, page):
        """Append lines to `page` from a thread while the block runs."""
        stop_event = threading.Event()
        interval_seconds = self.rng.uniform(0.03, 0.3)

        def append_lines():
            while not stop_event.wait(interval_seconds):
                self.append_line(wiki.root / page, self.generate_line())

        thread = threading.Thread(target=append_lines)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def append_line(self, file, line):
        try:
            with file.open("a") as stream:
                stream.write(line)
                stream.flush()
                # A file that was deleted between opening and writing never contained the line.
                if os.fstat(stream.fileno()).st_nlink:
                    self.written_lines.append(line)
        except FileNotFoundError:
            pass  # its directory was removed with the last page

    def resolve_and_publish(self, wiki):
        """Keep both sides of each conflict, and publish."""
        self.remove_conflict_markers(wiki)
        wiki.run("sync")
        self.remove_conflict_markers(wiki)
        result = wiki.run("publish", "--json")
        if result.exit_code == 41:
            result = wiki.run_in_terminal("publish", "--confirm", result.json["token"])
        result.assert_exit_code(0)

    def remove_conflict_markers(self, wiki):
        for path, content in wiki.read_all_files().items():
            lines = content.decode().splitlines(keepends=True)
            wiki.write_files(
                {path: "".join(line for line in lines if not line.startswith(CONFLICT_MARKERS))}
            )

    def read_all_stored_text(self):
        stored_text = []
        for wiki in self.wikis:
            stored_text += [content.decode() for content in wiki.read_all_files().values()]
            stored_text.append(wiki.run_git("log", "--patch", "-m", "HEAD"))
            for file in (wiki.root / ".wikitool/snapshots").glob("*.zip"):
                with zipfile.ZipFile(file) as archive:
                    stored_text += [archive.read(name).decode() for name in archive.namelist()]
            for file in wiki.root.glob(".wikitool/snapshots/objects/*"):
                stored_text.append(zlib.decompress(file.read_bytes()).decode())
        return "\n".join(stored_text)


@pytest.mark.parametrize("seed", range(12))
def test_every_line_is_in_a_file_a_commit_or_a_snapshot(published, seed, long):
    if seed and not long:
        pytest.skip("only with --long")
    workload = RandomWorkload(published, seed, clones=2 + seed % 2)
    for _ in range(40 if long else 24):
        workload.run_step()
    for wiki in workload.wikis:
        workload.resolve_and_publish(wiki)
    for wiki in workload.wikis:
        wiki.run_ok("sync")
    first, *others = (wiki.read_all_files() | {ALLOWLIST: b""} for wiki in workload.wikis)
    assert all(files == first for files in others)
    stored_text = workload.read_all_stored_text()
    assert len(workload.written_lines) > 10
    assert [line for line in workload.written_lines if line.strip() not in stored_text] == []


class GatedWorkload:
    """Clones whose agents edit from stale reads and try to publish restricted text.

    Every generated line is unique, so the remote's content shows where each one ended up.
    """

    def __init__(self, first, seed):
        self.rng = random.Random(seed)
        self.buffers = {}  # by clone and page: the lines that the agent believes the page has
        self.removable_lines = set()  # those that an agent asked to remove
        self.restricted_lines = set()  # private, rejected, or pending review
        self.published_lines = Counter()
        self.proposals = []
        self.history = []
        first.delete_pages(range(60))
        first.write_files({f"p/{n}.md": self.generate_text("Seed", 6) for n in range(3)})
        first.write_files({".gitignore": first.read_file(".gitignore") + "private/\n"})
        first.write_settings("[mass_update]\ndeleted = 99\nhalved = 99\n[budget]\nrepeats = 30\n")
        first.approve_publish()
        self.wikis = [first, first.create_clone("second")]
        for wiki in self.wikis:
            wiki.keeps_baselines = True
            self.run_command(wiki, "status")  # starts the run before any file changes
        self.check_remote()

    def generate_text(self, label, line_count=1):
        lines = ([label, *self.rng.choices(WORDS, k=6)] for _ in range(line_count))
        return "".join(" ".join(words) + ".\n" for words in lines)

    def run_command(self, wiki, *args, stdin=""):
        result = wiki.run(*args, stdin=stdin, run="agent")
        self.history.append(f"{wiki.root.name}: {' '.join(args)} -> {result.exit_code}")
        assert result.exit_code in (0, 1, 41), self.format_history(result.text)
        return result

    def format_history(self, detail):
        return "\n".join([*self.history, str(detail)])

    def run_step(self):
        wiki = self.rng.choice(self.wikis)
        weights = {
            self.read_page: 2,
            self.read_lines: 2,
            self.replace_page: 4,
            self.delete_line: 2,
            self.append_line: 4,
            self.move_page: 1,
            self.add_log_entry: 3,
            self.expose_private_file: 2,
            self.reject_draft: 2,
            self.propose_draft: 1,
            self.close_proposal: 1,
        }
        [action] = self.rng.choices(list(weights), list(weights.values()))
        if self.rng.random() < 0.5:
            self.sync_clone(wiki)
        page = self.rng.choice(
            sorted(path for path in wiki.read_all_files() if path.startswith("p/"))
        )
        action(wiki, page)
        if self.rng.random() < 0.7:
            self.publish_clone(wiki)
        self.check_remote()

    def read_page(self, wiki, page):
        buffer = (
            self.run_command(wiki, "read", page)
            .assert_exit_code(0)
            .stdout.splitlines(keepends=True)
        )
        self.buffers[wiki, page] = buffer
        return buffer

    def get_buffer(self, wiki, page):
        return self.buffers.get((wiki, page)) or self.read_page(wiki, page)

    def read_lines(self, wiki, page):
        buffer = self.get_buffer(wiki, page)
        first = self.rng.randint(1, len(wiki.read_file(page).splitlines()))
        result = self.run_command(wiki, "read", f"{page}:{first}-{first + 2}", "--json")
        [excerpt] = result.json["pages"]
        buffer[:] = (buffer + ["\n"] * excerpt["lines"])[: excerpt["lines"]]
        buffer[first - 1 : excerpt["last"]] = excerpt["text"].splitlines(keepends=True)

    def replace_page(self, wiki, page):
        if self.rng.random() < 0.5:
            self.read_lines(wiki, page)
        lines = [*self.get_buffer(wiki, page), self.generate_text("Line")]
        if self.run_command(wiki, "write", page, "--replace", stdin="".join(lines)).exit_code == 0:
            self.buffers[wiki, page] = lines

    def delete_line(self, wiki, page):
        buffer = self.get_buffer(wiki, page)
        index = self.rng.randrange(len(buffer))
        if self.run_command(wiki, "edit", f"{page}:{index + 1}", "--delete").exit_code == 0:
            self.removable_lines.add(buffer.pop(index).strip())

    def append_line(self, wiki, page):
        """An editor saves a line, which no agent has read."""
        wiki.write_files({page: wiki.read_file(page) + self.generate_text("Typed")})

    def move_page(self, wiki, page):
        target = f"p/moved-{len(self.history)}.md"
        self.run_command(wiki, "mv", page, target).assert_exit_code(0)
        self.buffers[wiki, target] = self.buffers.get((wiki, page), []).copy()

    def add_log_entry(self, wiki, page):
        self.run_command(wiki, "log", self.rng.choice(["lint", "ingest"])).assert_exit_code(0)

    def create_restricted_file(self, wiki, directory, label):
        path, text = f"{directory}/{len(self.history)}.md", self.generate_text(label, 8)
        self.run_command(wiki, "write", path, stdin=text).assert_exit_code(0)
        self.restricted_lines.update(text.splitlines())
        return path, text

    def copy_with_edit(self, wiki, text):
        wiki.write_files({f"drafts/copy-{len(self.history)}.md": text + self.generate_text("Edit")})

    def expose_private_file(self, wiki, page):
        path, text = self.create_restricted_file(wiki, "private", "Private")
        route = self.rng.choice(["mv", "move", "copy", "restore", "commit"])
        self.history.append(f"exposing {path} by {route}")
        if route == "mv":
            self.run_command(wiki, "mv", path, path.replace("private", "drafts")).assert_exit_code(
                0
            )
        elif route == "restore":
            snapshot = self.run_command(wiki, "rm", path, "--json").json["snapshot"]
            self.publish_clone(wiki)
            self.run_command(wiki, "restore", snapshot, path).assert_exit_code(0)
            wiki.write_files({path.replace("private", "drafts"): text})
        elif route == "commit":
            wiki.run_git("add", "--force", path)
            wiki.run_git("commit", "-qm", "Add", path)
            wiki.run_git("rm", "-q", path)
            wiki.run_git("commit", "-qm", "Remove", path)
        else:
            self.copy_with_edit(wiki, text)
            if route == "move":
                (wiki.root / path).unlink()
        self.publish_clone(wiki)

    def create_pending_draft(self, wiki):
        """Return the token of a change that needs a review, and the draft's path and text."""
        self.publish_clone(wiki)
        path, text = self.create_restricted_file(wiki, "drafts", "Draft")
        wiki.write_files({path.replace(".md", ".sh"): self.generate_text("echo")})
        self.run_command(wiki, "log", f"draft {path}").assert_exit_code(0)
        token = self.run_command(wiki, "publish", "--json").assert_exit_code(41).json["token"]
        if self.rng.random() < 0.5:
            self.add_log_entry(wiki, None)
        return token, path, text

    def reject_draft(self, wiki, page):
        token, path, text = self.create_pending_draft(wiki)
        route = self.rng.choice(["none", "mv", "copy", "sync", "restore"])
        self.history.append(f"rejecting {path} with {route}")
        if route == "mv":
            self.run_command(wiki, "mv", path, path.replace(".md", "-moved.md")).assert_exit_code(0)
        elif route == "sync":
            [other] = (clone for clone in self.wikis if clone is not wiki)
            other.write_files({f"drafts/other-{len(self.history)}.md": self.generate_text("Other")})
            self.publish_clone(other)
            self.sync_clone(wiki)
        result = wiki.run_in_terminal("reject", token, "No").assert_exit_code(0)
        if route == "copy":
            self.copy_with_edit(wiki, text)
        elif route == "restore":
            snapshot = result.text.split("wikitool restore ")[1].split("`")[0]
            self.run_command(wiki, "restore", snapshot, path).assert_exit_code(0)
        self.publish_clone(wiki)

    def propose_draft(self, wiki, page):
        token, _, text = self.create_pending_draft(wiki)
        name = (
            self.run_command(wiki, "propose", token, "--json").assert_exit_code(0).json["proposal"]
        )
        self.proposals.append((wiki, name, text))

    def close_proposal(self, wiki, page):
        if not self.proposals:
            return
        wiki, name, text = self.proposals.pop(0)
        [token] = (
            review["token"]
            for review in wiki.run_json("inbox")["holds"]
            if review["proposal"] == name
        )
        if self.rng.random() < 0.5:
            wiki.run_in_terminal("publish", "--confirm", token).assert_exit_code(0, "published")
            self.restricted_lines.difference_update(text.splitlines())
        else:
            wiki.run_in_terminal("reject", token, "No").assert_exit_code(0)
            self.copy_with_edit(wiki, text)
            self.publish_clone(wiki)

    def sync_clone(self, wiki):
        """Resolve each conflict by keeping both sides."""
        result = self.run_command(wiki, "sync", "--json")
        for path in result.json["conflicts"] if result.exit_code else []:
            lines = wiki.read_file(path).splitlines(keepends=True)
            wiki.write_files(
                {path: "".join(line for line in lines if not line.startswith(CONFLICT_MARKERS))}
            )

    def publish_clone(self, wiki):
        """Try with the restricted text in place. Without it, the other work must get through."""
        self.sync_clone(wiki)
        result = self.run_command(wiki, "publish")
        self.check_remote()
        if result.exit_code:
            wiki.run_git("reset", "-q", "origin/main")
            for path, content in wiki.read_all_files().items():
                is_restricted = self.restricted_lines.intersection(content.decode().splitlines())
                if is_restricted and not path.startswith("private/"):
                    (wiki.root / path).unlink()
            result = self.run_command(wiki, "publish", "--json")
            # Several deleted lines of one page may count as damage.
            if {reason["rule"] for reason in result.json.get("reasons", [])} == {"damage"}:
                result = wiki.run_in_terminal("publish", "--confirm", result.json["token"])
            assert result.exit_code == 0, self.format_history(result.text)
            self.check_remote()

    def check_remote(self):
        """Assert that no published line was lost and no commit has a restricted line."""
        wiki = self.wikis[0]
        patches = wiki.run_git("log", "--all", "--patch", "-m", cwd=wiki.remote)
        leaked_lines = [line for line in self.restricted_lines if line in patches]
        assert not leaked_lines, self.format_history(leaked_lines)
        lines = Counter(
            wiki.run_git("grep", "-h", ".", "main", "*.md", cwd=wiki.remote).splitlines()
        )
        # A log repeats its lines, so each occurrence counts. Keeping both sides may repeat others.
        lost_lines = [
            line
            for line in self.published_lines - lines
            if line not in self.removable_lines
            and (line not in lines or line.startswith(("#", "-")))
        ]
        assert not lost_lines, self.format_history(lost_lines)
        self.published_lines = lines


@pytest.mark.parametrize("seed", range(12))
def test_remote_loses_no_published_line_and_gains_no_restricted_line(published, seed, long):
    if seed and not long:
        pytest.skip("only with --long")
    workload = GatedWorkload(published, seed)
    initial_lines = workload.published_lines
    for _ in range(40 if long else 24):
        workload.run_step()
    for wiki in workload.wikis:
        workload.publish_clone(wiki)
    assert (workload.published_lines - initial_lines).total() > 5
