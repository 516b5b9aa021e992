"""Link resolution: maps a link's target to a path. docs/links.md specifies the rules."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from wikitool.core.paths import PAGE_ROLES, get_path_role, is_markdown
from wikitool.core.text import fold_case
from wikitool.links.findings import FindingKind
from wikitool.markdown.links import NAME_SYNTAXES, Dialect, Flavor, Link, LinkSyntax
from wikitool.storage.scan import PathProbe

_ATTACHMENT_SUFFIX = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|avif|pdf|mp[34]|wav|csv|docx|xlsx|canvas|base)$", re.I
)
# A forge serves every page of a wiki at /OWNER/REPOSITORY/wiki/NAME, whatever its directory.
_FORGE_WIKI_PREFIX = re.compile(r"\A(?:/[^/]+/[^/]+/|\.{1,2}/)?wiki/|\A\./")
_MAX_CACHED_RESOLUTIONS = 10_000

type AliasesByPath = Mapping[str, Iterable[str]]  # each page's title and aliases


class Resolution(NamedTuple):
    """The file that a link resolves to, and the finding that the link causes, if any."""

    path: str | None
    finding: FindingKind | None = None
    other_candidates: tuple[str, ...] = ()  # the other matches of an ambiguous link
    probe: PathProbe | None = None  # an unscanned path whose existence the result depends on
    literal_path: str | None = None  # set if the link can resolve to this path only


class PathIndex:
    """An in-memory index of paths by name, letter case and alias. It never reads the disk."""

    def __init__(
        self, paths: Collection[str], load_aliases: Callable[[], AliasesByPath] = dict
    ) -> None:
        """`paths` includes directories. `load_aliases` is called on the first alias lookup."""
        self.paths = paths
        self._load_aliases = load_aliases

    def find_by_key(self, key: str) -> list[str]:
        """Return the sorted paths for which `get_name_key` returns `key`."""
        return self._paths_by_key.get(key, [])

    def find_ignoring_case(self, path: str) -> list[str]:
        """Return the sorted paths that equal `path` after case folding."""
        folded_path = fold_case(path)
        candidates = self.find_by_key(get_name_key(path))
        return [candidate for candidate in candidates if fold_case(candidate) == folded_path]

    def find_by_alias(self, name: str) -> list[str]:
        """Return the pages with a title or alias that normalizes to `name`."""
        return self._paths_by_alias.get(name, [])

    def probe_path(self, path: str) -> PathProbe | None:
        """Check the disk for a `path` that the scan skipped. Return None if that does not apply."""
        return None

    @cached_property
    def _paths_by_key(self) -> dict[str, list[str]]:
        paths_by_key = defaultdict(list)
        for path in sorted(self.paths):
            paths_by_key[get_name_key(path)].append(path)
        return paths_by_key

    @cached_property
    def _paths_by_alias(self) -> dict[str, list[str]]:
        paths_by_alias = defaultdict(list)
        for path, aliases in self._load_aliases().items():
            for alias in set(map(normalize_name, aliases)):
                paths_by_alias[alias].append(path)
        return paths_by_alias


class MovedPathIndex(PathIndex):
    """A view of the index `base` with `moves` applied."""

    def __init__(self, base: PathIndex, moves: Mapping[str, str]) -> None:
        super().__init__(set(base.paths).difference(moves).union(moves.values()))
        self._base = base
        self._moves = moves
        self._destinations = PathIndex(list(moves.values()))

    def find_by_key(self, key: str) -> list[str]:
        unmoved = [path for path in self._base.find_by_key(key) if path not in self._moves]
        return sorted({*unmoved, *self._destinations.find_by_key(key)})

    def find_ignoring_case(self, path: str) -> list[str]:
        unmoved = [
            match for match in self._base.find_ignoring_case(path) if match not in self._moves
        ]
        return sorted({*unmoved, *self._destinations.find_ignoring_case(path)})

    def find_by_alias(self, name: str) -> list[str]:
        return [self._moves.get(page, page) for page in self._base.find_by_alias(name)]

    def probe_path(self, path: str) -> PathProbe | None:
        return self._base.probe_path(path)


class LinkResolver:
    """Resolves links against a `PathIndex`, by the rules of a `Dialect`."""

    def __init__(self, path_index: PathIndex, dialect: Dialect) -> None:
        self.path_index = path_index
        self.dialect = dialect
        self._paths = path_index.paths
        self._resolve_cached = lru_cache(_MAX_CACHED_RESOLUTIONS)(self._resolve_target)

    def resolve_link(self, page: str, link: Link) -> Resolution:
        return self.resolve(page, link.syntax, link.target)

    def resolve(self, page: str, syntax: LinkSyntax, target: str) -> Resolution:
        """Resolve `target`, a decoded destination without its fragment, as written in `page`."""
        if not target:
            return Resolution(page)
        return self._resolve_cached(page.rpartition("/")[0], syntax, target)

    def _resolve_target(self, directory: str, syntax: LinkSyntax, target: str) -> Resolution:
        if syntax is LinkSyntax.CITATION:
            return self._resolve_citation(target)
        if syntax in NAME_SYNTAXES:
            return self._resolve_name(directory, target)
        result = self._resolve_path(directory, target)
        flavor = self.dialect.flavor
        if (result.path and not result.finding) or flavor is Flavor.PLAIN:
            return result
        result = result._replace(literal_path=None)
        if flavor is Flavor.GITHUB_WIKI:
            name = _FORGE_WIKI_PREFIX.sub("", target)
            if name.startswith(("../", "/")) and not result.path and not is_markdown(name):
                return Resolution(None)  # a page of the forge itself, such as ../issues
            return self._retry_as_name(directory, name or target, result)
        # With wikilinks disabled, Obsidian writes the shortest path that is unique.
        if flavor is Flavor.OBSIDIAN and not result.path and target[0] != ".":
            return self._retry_as_name(directory, target, result)
        return result

    def _resolve_path(self, directory: str, target: str) -> Resolution:
        paths = self._list_candidate_paths(directory, target)
        literal_path = paths[0] if len(paths) == 1 else None
        for path in paths:
            # A site generator serves a page with the suffix .html, or with none.
            for candidate in (path, f"{path.removesuffix('.html')}.md"):
                if candidate in self._paths:
                    return Resolution(candidate, literal_path=literal_path)
        if match := self._find_case_variant(paths):
            return Resolution(match, FindingKind.CASE, literal_path=literal_path)
        is_absolute = target[0] == "/"
        is_outside_wiki = not is_absolute and paths[0].startswith("../")
        is_page = is_markdown(target) and not is_outside_wiki
        missing_kind = FindingKind.MISSING_PAGE if is_page else FindingKind.MISSING_FILE
        return self._probe_disk(paths[-1] if is_absolute else paths[0], missing_kind, literal_path)

    def _list_candidate_paths(self, directory: str, target: str) -> list[str]:
        if target[0] == "/":
            # The root is the pages directory, the wiki root or the repository root.
            name = target.lstrip("/")
            repo_path = posixpath.relpath(f"/{name}", f"/{self.dialect.prefix}")
            return [_join_path(self.dialect.pages, name), _join_path("", name), repo_path]
        paths = [_join_path(directory, target)]
        # MkDocs serves a page as a directory, and adjusts only the targets that end in .md.
        is_url_relative = self.dialect.flavor is Flavor.MKDOCS and not is_markdown(target)
        if is_url_relative and target.startswith("../"):
            paths.append(_join_path(directory, target.removeprefix("../")))
        return paths

    def _retry_as_name(self, directory: str, target: str, path_result: Resolution) -> Resolution:
        name_result = self._resolve_name(directory, target)
        if name_result.path:
            return name_result._replace(probe=path_result.probe)
        has_suffix = "." in posixpath.basename(target)
        if path_result.finding is FindingKind.MISSING_FILE and not has_suffix:
            return path_result._replace(finding=FindingKind.MISSING_PAGE)
        return path_result

    def _resolve_name(self, directory: str, target: str) -> Resolution:
        name = target.lstrip("/")
        is_attachment = bool(_ATTACHMENT_SUFFIX.search(name))
        file_names = [name, f"{name}.md"] if is_attachment or is_markdown(name) else [f"{name}.md"]
        is_relative = name.startswith(("./", "../"))
        roots = [directory] if is_relative else [self.dialect.pages, "", directory]
        paths = [_join_path(root, file_name) for root in roots for file_name in file_names]
        missing_kind = FindingKind.MISSING_FILE if is_attachment else FindingKind.MISSING_PAGE
        return (
            self._match_exact_case(directory, paths, file_names)
            or self._match_ignoring_case(directory, paths, name)
            or self._match_alias(directory, name)
            or self._probe_disk(paths[-1], missing_kind)
        )

    def _match_exact_case(
        self, directory: str, paths: list[str], file_names: list[str]
    ) -> Resolution | None:
        for path in paths:
            if path in self._paths:
                return Resolution(path)
        for file_name in file_names:
            candidates = self.path_index.find_by_key(get_name_key(file_name))
            if matches := [path for path in candidates if path.endswith(f"/{file_name}")]:
                return self._select_nearest(directory, matches)
        return None

    def _match_ignoring_case(
        self, directory: str, paths: list[str], name: str
    ) -> Resolution | None:
        if match := self._find_case_variant(paths):
            return Resolution(match)
        suffix = f"/{fold_case(name)}"
        suffixes = (f"{suffix}.md", suffix) if "." in name else (f"{suffix}.md",)
        candidates = self.path_index.find_by_key(get_name_key(name))
        matches = [path for path in candidates if fold_case(f"/{path}").endswith(suffixes)]
        return self._select_nearest(directory, matches) if matches else None

    def _find_case_variant(self, paths: list[str]) -> str | None:
        for path in paths:
            if matches := self.path_index.find_ignoring_case(path):
                return matches[0]
        return None

    def _match_alias(self, directory: str, name: str) -> Resolution | None:
        alias = normalize_name(name.removesuffix(".md"))
        file_matches = [
            path
            for path in self.path_index.find_by_key(get_name_key(name))
            if normalize_name(posixpath.basename(path)) == f"{alias}.md" and self._is_page(path)
        ]
        if file_matches and self.dialect.flavor is Flavor.GITHUB_WIKI:
            return self._select_nearest(directory, file_matches)  # GitHub maps spaces to hyphens
        matches = list({*file_matches, *self.path_index.find_by_alias(alias)})
        if not matches:
            return None
        result = self._select_nearest(directory, matches)
        return result._replace(finding=result.finding or FindingKind.ALIAS)

    def _probe_disk(
        self, path: str, missing_kind: FindingKind, literal_path: str | None = None
    ) -> Resolution:
        if path == ".":
            return Resolution(path)
        probe = self.path_index.probe_path(path)
        if probe and probe.exists:
            return Resolution(path, probe=probe, literal_path=literal_path)
        return Resolution(None, missing_kind, probe=probe, literal_path=literal_path)

    def _resolve_citation(self, target: str) -> Resolution:
        """A `sources:` value is often a slug or a count, so an unresolved one is no finding."""
        sources_directory = self.dialect.sources
        name = fold_case(target.rpartition(sources_directory)[2].rstrip("."))
        for path in self.path_index.find_by_key(get_name_key(name)):
            variants = (fold_case(path), fold_case(posixpath.splitext(path)[0]))
            is_match = any(variant.endswith(f"/{name}") for variant in variants)
            if is_match and path.startswith(sources_directory):
                return Resolution(path)
        return Resolution(None)

    def _select_nearest(self, directory: str, candidates: list[str]) -> Resolution:
        """Prefer pages, then the candidates under the closest ancestor of `directory`."""
        if len(candidates) == 1:
            return Resolution(candidates[0])
        pages = sorted(filter(self._is_page, candidates)) or sorted(candidates)
        while directory and not any(path.startswith(f"{directory}/") for path in pages):
            directory = posixpath.dirname(directory)
        first, *others = (
            path for path in pages if not directory or path.startswith(f"{directory}/")
        )
        return Resolution(first, FindingKind.AMBIGUOUS if others else None, tuple(others))

    def _is_page(self, path: str) -> bool:
        is_in_pages = path.startswith(self.dialect.pages)
        return is_in_pages and get_path_role(path, self.dialect.directories) in PAGE_ROLES


def get_name_key(name: str) -> str:
    """Return a key that is equal for a file and every link that could resolve to it."""
    return normalize_name(name.rstrip("/").rpartition("/")[2].partition(".")[0])


def get_path_key(path: str) -> str:
    """Return a key for links by literal path. It contains a slash, which a name key never does."""
    directory, _, name = fold_case(path).rpartition("/")
    return f"{directory}/{name.partition('.')[0]}"


def get_link_keys(names: Iterable[str]) -> set[str]:
    """Return the keys of all links that could resolve to one of the paths or titles in `names`."""
    return {key for name in names for key in (get_name_key(name), get_path_key(name))}


def normalize_name(name: str) -> str:
    """Return a form that is equal for a title and the file name that is derived from it."""
    return fold_case(name).replace(" ", "-").replace("_", "-")


def _join_path(directory: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(directory, name))
