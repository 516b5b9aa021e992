"""Parses and validates `wikitool.toml`, and defines the default settings."""

import os
import posixpath
import re
import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from enum import StrEnum
from typing import Any, Final

from wikitool.core.errors import CommandError
from wikitool.core.page_rules import matches_patterns
from wikitool.core.paths import SETTINGS_FILE, WikiDirectories, WikiPaths
from wikitool.core.startup import Record
from wikitool.core.text import escape_unprintable

type SettingsTable = dict[str, Any]

SETTINGS_FORMAT = 1

_MAX_SETTINGS_BYTES = 1 << 20
_MAX_INTEGER = 1_000_000
_TYPE_NAMES = {
    dict: "a [table]",
    list: 'a list of strings, such as ["one", "two"]',
    int: "a whole number, without quotes",
    str: "a string in quotes",
    bool: "true or false, without quotes",
}
_CHOICES = {
    "approval": ("terminal", "relayed", "signed"),
    "budget.mode": ("enforce", "observe"),
    "rules.review": ("always", "never"),
}
# Each key of a `[[rules]]` table, with a value of its type.
_RULE_KEYS: SettingsTable = {
    "paths": [],
    "required_fields": [],
    "allowed_values": {},
    "deny_lint": [],
    "require_quotes": False,
    "review": "",
}
# The defaults of a `[jobs.NAME]` table.
_JOB_DEFAULTS: SettingsTable = {
    "command": "",
    "timeout_seconds": 3600,
    "skip_if_no_work": False,
    "max_unproductive_runs": 3,
    "max_runs_per_day": 24,
    "max_pending_proposals": 10,
}
JOB_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"  # it becomes part of file and branch names
# The kinds of lint finding that depend only on a git tree.
DENIABLE_LINT_KINDS = (
    *("unreadable", "conflict", "front-matter", "case-clash", "windows-name"),
    *("missing-page", "missing-file", "missing-heading", "ambiguous", "alias", "case"),
    *("unindexed", "orphan"),
)
# If one of these limits is not set, it scales up in proportion to the limit that it maps to.
_DERIVED_LIMITS = {"words": "lines", "sources": "pages", "daily_files": "files"}
# A line of OpenSSH's allowed_signers file: principals, optional options, key type and key.
_SIGNER_PATTERN = r"[^#].*? (?:sk-)?(?:ssh|ecdsa|rsa)-\S+ +AAAA[A-Za-z0-9+/]{40,}=*(?: |$)"


class InvalidSettingError(ValueError):
    """The setting with the dotted `name` is unknown or has an invalid value."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name
        self.table_index = 0  # in an array of tables


class BudgetMode(StrEnum):
    ENFORCE = "enforce"
    OBSERVE = "observe"


class BudgetLimits(Record):
    """The `[budget]` settings. docs/stalls.md says how each was measured."""

    NAMES = (
        "mode",
        "calls",
        "steps",
        "repeats",
        "near_repeats",
        "window",
        "stale",
        "wait_minutes",
        "idle_minutes",
    )

    mode: str = BudgetMode.ENFORCE.value
    calls: int = 60
    steps: int = 150
    repeats: int = 5
    near_repeats: int = 12
    window: int = 30
    stale: int = 9  # the limit on `RunState.unproductive_steps` and on `same_failure_count`
    wait_minutes: int = 30
    idle_minutes: int = 30


# docs/settings.md defines each setting. docs/gates.md and docs/stalls.md give the measurements.
DEFAULT_SETTINGS: dict[str, Any] = {
    "format": SETTINGS_FORMAT,
    "approval": "terminal",
    "signers": [],
    "folders": {"pages": ".", "sources": "raw"},
    "mass_update": {
        "pages": 25,
        "deleted": 5,
        "lines": 500,
        "words": 2000,
        "halved": 2,
        "sources": 25,
        "files": 300,
        "daily_pages": 50,
        "daily_files": 600,
        "file_megabytes": 25,
        "scratch_pages": ["hot.md", "hotcache.md", "hot-cache.md"],
        "required_checks": [],
    },
    "budget": {name: getattr(BudgetLimits, name) for name in BudgetLimits.NAMES},
    "timeouts": {"remote": 120, "check": 600},
    "lint": {"exclude": []},
    "notify": {"command": ""},
    "checks": {},
    "rules": [],
    "jobs": {},
}


class Settings:
    """Validated settings. `pages` and `sources` are path prefixes, as in `WikiDirectories`."""

    def __init__(self, values: dict[str, Any] = DEFAULT_SETTINGS) -> None:
        self._values = values
        self.approval: Final[str] = values["approval"]
        self.signers: Final[list[str]] = [line.strip() for line in values["signers"]]
        self.pages: Final[str] = _to_path_prefix(values["folders"]["pages"])
        self.sources: Final[str] = _to_path_prefix(values["folders"]["sources"])
        limits = dict(values["mass_update"])
        self.scratch_pages: Final[list[str]] = limits.pop("scratch_pages")
        self.required_checks: Final[list[str]] = limits.pop("required_checks")
        self.mass_update: Final[dict[str, int]] = limits
        self.budget: Final[dict[str, Any]] = values["budget"]
        self.timeouts: Final[dict[str, int]] = values["timeouts"]
        self.lint_exclude: Final[list[str]] = values["lint"]["exclude"]
        self.notify: Final[str] = values["notify"]["command"]
        self.checks: Final[dict[str, str]] = values["checks"]
        self.rules: Final[list[SettingsTable]] = values["rules"]
        self.jobs: Final[dict[str, SettingsTable]] = values["jobs"]

    @property
    def directories(self) -> WikiDirectories:
        return WikiDirectories(pages=self.pages, sources=self.sources)

    def replace_rules(self, rules: list[SettingsTable]) -> Settings:
        return Settings(self._values | {"rules": [_RULE_KEYS | rule for rule in rules]})

    def get_pinned_settings(self) -> dict[str, Any]:
        """Return the settings that a run stores at its start, so that it cannot loosen them."""
        pinned = {"approval": self.approval, "budget": self.budget, "checks": self.checks}
        return pinned | {"notify": self.notify} if self.notify else pinned


def build_default_settings(
    directories: Mapping[str, str], approval: str = "terminal", signers: Sequence[str] = ()
) -> Settings:
    """Return the default limits, with `directories` overriding keys of `[folders]`."""
    layout = DEFAULT_SETTINGS["folders"] | dict(directories)
    overrides = {"folders": layout, "approval": approval, "signers": signers}
    return Settings(DEFAULT_SETTINGS | overrides)


def load_settings(wiki_paths: WikiPaths) -> Settings:
    path = f"{wiki_paths.root}/{SETTINGS_FILE}"
    if not os.path.exists(path):
        return Settings()
    with open(path, "rb") as file:
        return parse_settings(file.read(_MAX_SETTINGS_BYTES + 1))


def parse_settings(data: bytes) -> Settings:
    """Parse the content of `wikitool.toml`. Raise `CommandError` if it is invalid."""
    if len(data) > _MAX_SETTINGS_BYTES:
        raise _build_settings_error("it is larger than 1 MiB")
    try:
        text = data.decode("utf-8-sig")
        overrides = tomllib.loads(text)
    except UnicodeDecodeError:
        raise _build_settings_error("it is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise _build_settings_error(str(error)) from None
    version = overrides.get("format")
    if isinstance(version, int) and version > SETTINGS_FORMAT:
        raise CommandError(
            f"{SETTINGS_FILE} has format {version}, "
            f"and this wikitool reads up to {SETTINGS_FORMAT}",
            "Upgrade wikitool.",
        )
    try:
        return Settings(_validate_settings(overrides))
    except InvalidSettingError as error:
        raise _build_settings_error(str(error), _find_line_number(text, error)) from None


def validate_budget_limits(overrides: SettingsTable) -> BudgetLimits:
    """Validate `[budget]` settings from an API caller. Raise `InvalidSettingError` if invalid."""
    return BudgetLimits(**_validate_settings({"budget": overrides})["budget"])


def _validate_settings(overrides: SettingsTable) -> SettingsTable:
    """Return `overrides` merged with the defaults."""
    values = _validate_table("", overrides, DEFAULT_SETTINGS)
    if values["budget"]["stale"] > values["budget"]["window"]:
        name = "budget.stale" if "stale" in overrides["budget"] else "budget.window"
        raise InvalidSettingError(name, "budget.stale cannot be larger than budget.window")
    if values["approval"] == "signed" and not values["signers"]:
        message = 'approval = "signed" needs at least one key in signers'
        raise InvalidSettingError("approval", message)
    for check in values["mass_update"]["required_checks"]:
        if check not in values["checks"]:
            name = "mass_update.required_checks"
            raise InvalidSettingError(name, f"{name} has {check!r}, which is not in [checks]")
    defaults, limits = DEFAULT_SETTINGS["mass_update"], dict(values["mass_update"])
    for name, base_name in _DERIVED_LIMITS.items():
        if name not in overrides.get("mass_update", {}):
            scaled_limit = defaults[name] * limits[base_name] // defaults[base_name]
            limits[name] = max(defaults[name], scaled_limit)
    return values | {"mass_update": limits}


def _validate_table(prefix: str, table: SettingsTable, defaults: SettingsTable) -> SettingsTable:
    """If `defaults` is empty, `table` may have any key with a string value."""
    values = dict(defaults)
    for key, value in table.items():
        name = prefix + key
        if defaults and key not in defaults:
            raise InvalidSettingError(name, f"unknown key {name!r}; {_suggest_key(name)}")
        values[key] = _validate_value(name, value, defaults.get(key, ""))
    return values


def _validate_value(name: str, value: Any, default: object) -> Any:
    if name == "rules":
        return _validate_rules(value)
    if name == "rules.allowed_values" and isinstance(value, dict):
        default = {field: [] for field in value}
    _require_type(name, value, type(default))
    if name == "jobs":
        return {job_name: _validate_job(job_name, table) for job_name, table in value.items()}
    if isinstance(default, dict):
        return _validate_table(f"{name}.", value, default)
    if name in _CHOICES:
        value = value.strip().lower()
    if constraint := _find_violated_constraint(name, value):
        raise InvalidSettingError(name, f"{name} {constraint}")
    return value


def _validate_rules(tables: object) -> list[SettingsTable]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InvalidSettingError("rules", "each rule must start with the line [[rules]]")
    rules = []
    for index, table in enumerate(tables):
        try:
            rules.append(_validate_table("rules.", table, _RULE_KEYS))
            if not table.get("paths"):
                raise InvalidSettingError("rules", 'a rule needs paths, such as paths = ["*.md"]')
        except InvalidSettingError as error:
            error.table_index = index
            raise
    return rules


def _validate_job(job_name: str, table: object) -> SettingsTable:
    name = f"jobs.{job_name}"
    if not isinstance(table, dict):
        raise InvalidSettingError(name, "each job must start with a line such as [jobs.nightly]")
    if not re.fullmatch(JOB_NAME_PATTERN, job_name):
        message = f"the job name {job_name!r} must have at most 40 letters, digits, - and _"
        raise InvalidSettingError(name, message)
    values = _validate_table(f"{name}.", table, _JOB_DEFAULTS)
    if not values["command"].strip():
        raise InvalidSettingError(name, f"{name} needs a command")
    return values


def _require_type(name: str, value: object, expected_type: type) -> None:
    has_non_string_item = isinstance(value, list) and any(type(item) is not str for item in value)
    if type(value) is not expected_type or has_non_string_item:
        raise InvalidSettingError(name, f"{name} must be {_TYPE_NAMES[expected_type]}")


def _find_violated_constraint(name: str, value: Any) -> str | None:
    if name in _CHOICES and value not in _CHOICES[name]:
        return f"must be {' or '.join(map(repr, _CHOICES[name]))}"
    if name == "rules.paths":
        invalid = [pattern for pattern in value if not _is_path_pattern(pattern)]
        return f"has {invalid[0]!r}, which is not a gitignore pattern" if invalid else None
    if name == "rules.deny_lint" and (unknown := sorted(set(value) - set(DENIABLE_LINT_KINDS))):
        return f"has {unknown[0]!r}; it accepts {', '.join(DENIABLE_LINT_KINDS)}"
    if type(value) is int and not _get_minimum(name) <= value <= _MAX_INTEGER:
        return f"must be between {_get_minimum(name)} and {_MAX_INTEGER:,}"
    if name == "signers" and not all(map(_is_signer, value)):
        return 'must each be a name, then a full public key: "me@example.com ssh-ed25519 AAAA..."'
    if name.startswith("folders."):
        prefix = _to_path_prefix(value)
        if prefix.startswith(("/", ".")) or (name == "folders.sources" and not prefix):
            return "must be a visible directory inside the wiki"
    return None


def _get_minimum(name: str) -> int:
    if name.startswith("mass_update."):
        return 0
    return 2 if name.endswith("repeats") else 1


def _is_signer(line: str) -> bool:
    return line.strip().isprintable() and bool(re.match(_SIGNER_PATTERN, line.strip()))


def _is_path_pattern(pattern: str) -> bool:
    try:
        matches_patterns([pattern], "page.md")
    except ValueError, re.error:
        return False
    # These parse, but match no path.
    return bool(pattern.strip()) and not pattern.lstrip("!").startswith(("#", "./", "../"))


def _to_path_prefix(directory: str) -> str:
    path = posixpath.normpath(directory.replace("\\", "/"))
    return "" if path == "." else f"{path}/"


def _suggest_key(name: str) -> str:
    valid_names = list(DEFAULT_SETTINGS)
    job_table = name.rpartition(".")[0] if name.startswith("jobs.") else "jobs.NAME"
    tables = DEFAULT_SETTINGS | {"rules": _RULE_KEYS, job_table: _JOB_DEFAULTS}
    for table_name, table in tables.items():
        if isinstance(table, dict):
            valid_names += [f"{table_name}.{key}" for key in table]
    key = name.lower().rpartition(".")[2]
    in_other_table = [other for other in valid_names if other.rpartition(".")[2] == key]
    matches = in_other_table or get_close_matches(name.lower(), valid_names, n=1)
    return f"did you mean {matches[0]!r}?" if matches else "wikitool's manual lists the keys"


def _find_line_number(text: str, error: InvalidSettingError) -> int:
    """Return the line of the TOML `text` that sets the key of `error`."""
    headers = [match.start() for match in re.finditer(r"(?m)^[ \t]*\[\[\W*rules\W*?\]\]", text)]
    is_in_rule = error.name.partition(".")[0] == "rules" and error.table_index < len(headers)
    offset = headers[error.table_index] if is_in_rule else 0
    for part in error.name.split("."):
        pattern = re.compile(rf"(?m)^[^#\n]*?(?<!\w){re.escape(part)}[\"' ]*[\].=]")
        if match := pattern.search(text, offset):
            offset = match.start()
    return text.count("\n", 0, offset) + 1


def _build_settings_error(message: str, line_number: int = 0) -> CommandError:
    location = f"{SETTINGS_FILE} line {line_number}" if line_number else SETTINGS_FILE
    return CommandError(
        escape_unprintable(f"{location}: {message}"),
        f"The user corrects {SETTINGS_FILE} in an editor.",
    )
