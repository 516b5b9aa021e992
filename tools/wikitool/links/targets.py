"""Formats a path as a link target, in the style of the link that it replaces."""

import posixpath
import re
from functools import lru_cache
from urllib.parse import quote

from wikitool.core.paths import is_markdown
from wikitool.links.resolver import LinkResolver, Resolution
from wikitool.markdown.links import Flavor, LinkSyntax


def format_wikilink_target(
    resolver: LinkResolver,
    page: str,
    target_path: str,
    *,
    prefer_basename: bool = False,
    keep_suffix: bool = False,
) -> str:
    """Return the shortest allowed target that resolves from `page` to `target_path` alone."""
    path = target_path[:-3] if is_markdown(target_path) and not keep_suffix else target_path
    name = path.removeprefix(resolver.dialect.pages)
    candidates = [name.rpartition("/")[2], name, path] if prefer_basename else [name, path]
    for candidate in candidates:
        if resolver.resolve(page, LinkSyntax.WIKILINK, candidate) == Resolution(target_path):
            return candidate
    relative_path = f"./{get_relative_path(target_path, page)}"
    return relative_path if path == target_path else relative_path[:-3]


def format_target_like(
    resolver: LinkResolver,
    page: str,
    syntax: LinkSyntax,
    old_target: str,
    target_path: str,
    *,
    was_literal_path: bool,
) -> str:
    """Return an unencoded target for `target_path` in the style of `old_target`."""
    if syntax is LinkSyntax.CANVAS_FILE:
        return _format_absolute_target(resolver, f"/{old_target}", target_path)[1:]
    if syntax is LinkSyntax.WIKILINK and not old_target.startswith(("./", "../")):
        target = format_wikilink_target(
            resolver,
            page,
            target_path,
            prefer_basename="/" not in old_target,
            keep_suffix=is_markdown(old_target),
        )
        return f"/{target}" if old_target.startswith("/") else target
    flavor = resolver.dialect.flavor
    is_flat = flavor is Flavor.GITHUB_WIKI and not is_markdown(old_target)
    if (is_flat and is_markdown(target_path)) or not was_literal_path:
        old_directory = posixpath.dirname(old_target.rstrip("/"))
        sibling_path = posixpath.join(old_directory, posixpath.basename(target_path))
        target = _copy_suffix(old_target, sibling_path)
        if resolver.resolve(page, syntax, target)[:2] == (target_path, None):
            return target
    if old_target.startswith("/"):
        return _copy_suffix(old_target, _format_absolute_target(resolver, old_target, target_path))
    target = get_relative_path(target_path, page)
    needs_dot_prefix = old_target.startswith("./") or syntax is LinkSyntax.WIKILINK
    if flavor is Flavor.MKDOCS and not was_literal_path and old_target.startswith("../"):
        target = f"../{target}"  # relative to the page's URL, which is a directory
    elif needs_dot_prefix and not target.startswith("../"):
        target = f"./{target}"
    return _copy_suffix(old_target, target)


def encode_link_path(path: str, *, bracketed: bool = False, ascii_only: bool = False) -> str:
    """Percent-encode `path` for a Markdown link; `bracketed` means that it is inside `<>`."""
    unsafe_characters = r"[%#?<>\\&]" if bracketed else r"[%#?<>\\&\s()\"']"
    path = re.sub(unsafe_characters, lambda match: quote(match[0]), path)
    if ":" in path.partition("/")[0]:
        path = f"./{path}"  # otherwise the first segment parses as a URL scheme
    return quote(path, safe="/%:+,=@!$*;") if ascii_only else path


def is_literal_path(page: str, target: str, target_path: str) -> bool:
    """Return whether `target` is the relative path from `page` to `target_path`."""
    path = resolve_relative_path(page, target)
    return target_path in (path, f"{path.removesuffix('.html')}.md")


def resolve_relative_path(page: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(page.rpartition("/")[0], target))


def get_relative_path(target_path: str, page: str) -> str:
    return _get_path_from_directory(target_path, page.rpartition("/")[0])


@lru_cache(maxsize=1000)
def _get_path_from_directory(target_path: str, directory: str) -> str:
    # The dummy root is deep enough for a `target_path` outside the wiki.
    root = "/_" * (target_path.count("../") + 1)
    return posixpath.relpath(f"{root}/{target_path}", f"{root}/{directory}")


def _format_absolute_target(resolver: LinkResolver, old_target: str, target_path: str) -> str:
    dialect = resolver.dialect
    if dialect.prefix and old_target.startswith(f"/{dialect.prefix}"):
        return f"/{dialect.prefix}{target_path}"
    if old_target.startswith(f"/{dialect.pages}"):
        return f"/{target_path}"
    return f"/{target_path.removeprefix(dialect.pages)}"


def _copy_suffix(old_target: str, path: str) -> str:
    """Return `path` with the suffix of `old_target`: .md, .html, a slash or none."""
    if is_markdown(path) and not is_markdown(old_target):
        path = path[:-3] + (".html" if old_target.endswith(".html") else "")
    return f"{path}/" if old_target.endswith("/") else path
