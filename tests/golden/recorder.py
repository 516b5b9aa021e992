"""Records what commands return and store, in a form that is the same on every run and machine.

Only the CLI and the files on disk are used, never a module of the package.
"""

import json
import re
import shlex
import sqlite3
import subprocess
import tomllib
import zipfile
from collections import defaultdict
from contextlib import closing
from fnmatch import fnmatch

import yaml

from support import collect_result, enable_coverage

# The values of these JSON keys are messages, whose wording may change.
MESSAGE_KEYS = {
    *("reason", "next", "notices", "review", "summary", "problem", "offline", "doubts"),
    *("permissionDecisionReason", "stopReason", "additionalContext", "systemMessage"),
    *("deny", "say", "rejected"),
}
# These keys hold messages in one command's output, and data in that of others.
MESSAGE_KEYS_BY_COMMAND = {
    "--version": {"version"},
    "diff": {"diff"},
    "hooks": {"problems", "warnings", "trust", "exceptions"},
    "lint": {"detail"},
    "recall": {"milestones"},
    "reject": {"kept"},
    "report": {"label", "milestone", "baseline", "evidence"},
    "restore": {"label"},
}
# The manual shows these prefixes, so they are recorded although the rest of a message is not.
MESSAGE_PREFIX = re.compile(r"refused by [\w-]+|refused \(\w+\)|wikitool (notice|recall)")
TIME_KEYS = {"at", "since", "time", "seconds"}
# Generated instructions and scripts, of which only the existence is recorded.
PROSE_FILES = ("AGENTS.md", "*SKILL.md", "*.html", "*.js", "*.rules")
VOLATILE_PATTERNS = {
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?": "<time>",
    r"-\d{8}-\d{6}-[0-9a-f]{4}": "-<run>",
    r"\b[0-9a-f]{8,64}\b": "<hash>",
    r"(?s)^.* -IS? .*hook\.main\(\)'( [\w-]+(?: before)?).*": r"<hook command>\1",
}


class _Dumper(yaml.SafeDumper):
    """Writes multi-line strings as literal blocks, so that a diff shows a page line by line."""

    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


class Recorder:
    """`steps` has an entry for each call; `schema` has the field types of all that was stored."""

    def __init__(self, wiki):
        self.wiki = wiki
        self.steps = []
        self.schema = defaultdict(set)
        self._executed_commands = set()
        self._call_count = 0

    def run(self, command_line, *, stdin="", wiki=None, run=None, **options):
        """Run a command with --json, record it, and return its JSON."""
        wiki = wiki or self.wiki
        args = [*shlex.split(command_line), "--json"]
        self._call_count += 1
        options["run"] = run or f"call-{self._call_count}"
        files_before = wiki.read_all_files()
        if args[0] in self._executed_commands:
            result = wiki.run(*args, stdin=stdin, **options)
        else:  # only a new interpreter exercises the command's lazy imports
            result = collect_result(wiki.start(*args, **options), stdin)
            self._executed_commands.add(args[0])
        step = {"command": command_line, "exit_code": result.exit_code}
        step["json"] = self.normalize(result.json, MESSAGE_KEYS_BY_COMMAND.get(args[0], ()))
        self._add_step(step, wiki, files_before)
        return result.json

    def run_in_terminal(self, command_line, *, typed="y\n", wiki=None):
        wiki = wiki or self.wiki
        files_before = wiki.read_all_files()
        result = wiki.run_in_terminal(*shlex.split(command_line), "--json", typed=typed)
        output = json.loads(re.findall(r'\{".*\}', result.text)[-1])
        step = {"command": command_line, "typed": typed.strip(), "exit_code": result.exit_code}
        self._add_step(step | {"json": self.normalize(output)}, wiki, files_before)
        return output

    def send_hook_event(self, hook_command, label, payload):
        result = subprocess.run(
            enable_coverage(hook_command),
            shell=True,
            cwd=self.wiki.root,
            env=self.wiki.env,
            input=payload if isinstance(payload, str) else json.dumps(payload),
            capture_output=True,
            text=True,
        )
        output = self.normalize(json.loads(result.stdout or "null"))
        self.steps.append({"hook": label, "exit_code": result.returncode, "json": output})
        self._read_stored_schema(self.wiki)
        return output

    def push(self, label):
        """Record whether git's hooks accept a plain `git push`, and which gate refuses it."""
        result = self.wiki.push_with_git("main")
        gates = re.findall(r"refused by ([\w-]+)", result.text)
        self.steps.append({"push": label, "exit_code": result.exit_code, "gates": gates})

    def record_repository(self, label, git_directory):
        """Record the refs, and the trailers and changed paths of each commit."""
        refs = self.wiki.run_git("for-each-ref", "--format=%(refname)", cwd=git_directory).split()
        log_format = "--format=%x00%(trailers:only,unfold)"
        log = self.wiki.run_git("log", "main", "--name-status", log_format, cwd=git_directory)
        log = re.sub(r"[A-Za-z0-9+/]{100,}=*", "<signature>", log).replace("\t", " ")
        commits = [list(filter(None, commit.split("\n"))) for commit in log.split("\0")[1:]]
        self.record_value(label, {"refs": sorted(map(self._mask, refs)), "commits": commits})

    def record_value(self, label, value, message_keys=()):
        self.steps.append({"label": label, "value": self.normalize(value, message_keys)})

    def format_yaml(self):
        stored = defaultdict(dict)
        for (record_name, field_path), types in sorted(self.schema.items()):
            stored[record_name][field_path] = " | ".join(sorted(types))
        options = {"Dumper": _Dumper, "sort_keys": False, "width": 100}
        steps_yaml = yaml.dump({"steps": self.steps}, default_flow_style=None, **options)
        return steps_yaml + yaml.dump({"stored": dict(stored)}, **options)

    def normalize(self, value, message_keys=(), key=None):
        """Replace messages, times, hashes and paths. `key` is the JSON key that holds `value`."""
        is_message = key in MESSAGE_KEYS or key in message_keys
        match value:
            case dict():
                if "rule" in value:  # a reason of Mass-Update
                    message_keys = {*message_keys, "text"}
                return {
                    self._mask(name): self.normalize(
                        item, message_keys, key if is_message else name
                    )
                    for name, item in sorted(value.items())
                }
            case list() | tuple():
                return [self.normalize(item, message_keys, key) for item in value]
            case str() if value and is_message:
                prefix = MESSAGE_PREFIX.match(value)
                return f"{prefix[0]} <text>" if prefix else "<text>"
            case str():
                return self._mask(value)
            case int() | float() if key in TIME_KEYS or abs(value) > 1e9:
                return "<number>"
        return value

    def _mask(self, text):
        text = text.replace(str(self.wiki.root.parent), "<tmp>")
        for pattern, placeholder in VOLATILE_PATTERNS.items():
            text = re.sub(pattern, placeholder, text)
        return text

    def _add_step(self, step, wiki, files_before):
        step["command"] = self._mask(step["command"])
        files = wiki.read_all_files()
        changed_files = {
            path: self._describe_file(path, files.get(path))
            for path in sorted(files.keys() | files_before.keys())
            if files.get(path) != files_before.get(path)
        }
        self.steps.append(step | ({"files": changed_files} if changed_files else {}))
        self._read_stored_schema(wiki)

    def _describe_file(self, path, content):
        if content is None:
            return None
        if any(fnmatch(path, pattern) for pattern in PROSE_FILES):
            return "<text>"
        text = content.decode()
        if path.endswith(".toml"):
            return self.normalize(tomllib.loads(text))
        if path.endswith(".json"):
            return self.normalize(json.loads(text))
        if path.endswith("ignore"):
            text = re.sub(r"(?m)^#.*\n", "", text)
        return self._mask(text)

    def _read_stored_schema(self, wiki):
        """Runs after every step, since a later step may delete a note."""
        state_directory = wiki.root / ".wikitool"
        if (state_directory / "ledger.sqlite").exists():
            self._read_ledger_schema(state_directory / "ledger.sqlite")
        for name in ("private.json", "hooks-undo.json"):
            if (state_directory / name).exists():
                self._add_types(name, json.loads((state_directory / name).read_text()))
        for path in state_directory.glob("ingested.jsonl"):
            self._add_types(path.name, list(map(json.loads, path.read_text().splitlines())))
        for path in state_directory.glob("snapshots/*"):
            self.schema["snapshot", "file name"].add(re.sub(r"^\d+", "N", path.name))
            if path.suffix == ".zip":
                self._read_snapshot_schema(path)

    def _read_ledger_schema(self, path):
        with closing(sqlite3.connect(path)) as ledger:
            self.schema["ledger", "user_version"].add(
                str(*ledger.execute("PRAGMA user_version").fetchone())
            )
            for name, sql in ledger.execute("SELECT name, sql FROM sqlite_schema WHERE sql > ''"):
                self.schema["ledger", name].add(" ".join(sql.split()))
            for key, value in ledger.execute("SELECT key, value FROM notes"):
                self._add_types(f"note {key.partition(':')[0]}", json.loads(value))
            for entry_type, entry in ledger.execute("SELECT what, entry FROM journal"):
                self._add_types(f"journal {entry_type}", json.loads(entry))
            for state, settings in ledger.execute("SELECT state, settings FROM runs"):
                self._add_types("run state", json.loads(state))
                self._add_types("run settings", json.loads(settings))

    def _read_snapshot_schema(self, path):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                self.schema["snapshot", "member name"].add(re.sub(r"^\d+$", "N", name))
                if name.endswith(".json"):
                    self._add_types(name, json.loads(archive.read(name)))

    def _add_types(self, record_name, value, field_path="$"):
        if value and isinstance(value, dict):
            for key, item in value.items():
                field = key if re.fullmatch(r"[a-z_]+", key) else "*"  # * is a path or a hash
                self._add_types(record_name, item, f"{field_path}.{field}")
        elif value and isinstance(value, list):
            for item in value:
                self._add_types(record_name, item, f"{field_path}.N")
        else:
            self.schema[record_name, field_path].add(type(value).__name__)
