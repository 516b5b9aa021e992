"""Measurement of the text that each page or source lost. Text that only moved is not lost."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from wikitool.changeset.model import ChangedFile, ChangeKind, TextLoss
from wikitool.core.lines import strip_common_lines
from wikitool.markdown.patterns import LINK_TARGET

# Scripts that put no spaces between words are counted by the character.
_UNSPACED_RANGES = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_INDIC_RANGES = "\u0900-\u0963\u0966-\u0dff"  # includes vowel signs, which `\w` does not match
_WORD_OR_CHARACTER_PATTERN = rf"[{_INDIC_RANGES}]+|[^\W_{_UNSPACED_RANGES}]+|[{_UNSPACED_RANGES}]"
_WORD_PATTERN = r"[^\W_]+"
_SENTENCE_END_PATTERN = r"[.!?]\s|[。！？]"
_LFS_POINTER_PREFIX = b"version https://git-lfs."
_WORDS_PER_PHRASE = 3
_MIN_MOVED_RATIO = 0.8  # of a sentence's phrases, which allows small edits to moved text
_MAX_MINOR_LOSS_WORDS = 8

type Phrase = tuple[str, ...]


def measure_losses(files: list[ChangedFile], scratch_pages: Collection[str]) -> None:
    """Set `added`, `removed` and `lost` on each of `files`. A scratch page loses no words."""
    diffs = [_LineChanges(change) for change in files]
    page_index = _MovedTextIndex([diff for diff in diffs if diff.change.is_page])
    # A source may be split into other sources, but a page's text is lost if only a source has it.
    page_and_source_index = _MovedTextIndex(
        [diff for diff in diffs if diff.change.is_page or diff.change.is_source]
    )
    removed_names = {
        _get_link_name(change.old_path) for change in files if change.is_moved or not change.exists
    }
    for diff in diffs:
        change = diff.change
        change.added, change.removed = diff.added.total(), diff.removed.total()
        if change.was_page and change.kind in (ChangeKind.TEXT, ChangeKind.DELETED):
            change.lost = _measure_text_loss(diff, page_index, removed_names)
        elif change.was_source and change.kind is ChangeKind.TEXT:
            change.lost = _measure_source_loss(diff, page_and_source_index)
        if any(change.lost) and _is_scratch(change.old_path, scratch_pages):
            change.lost = change.lost._replace(words=0, binary_size=0)


def extract_words(text: str) -> list[str]:
    """Return the lowercase words of `text`."""
    words = re.findall(_WORD_PATTERN, text.lower())
    if "".join(words).isascii():
        return words  # the other pattern takes milliseconds to compile
    return re.findall(_WORD_OR_CHARACTER_PATTERN, text.lower())


class _LineChanges:
    """A file's added and removed lines. git's own counts are unreliable under `-diff`."""

    def __init__(self, change: ChangedFile) -> None:
        self.change = change
        old, new = strip_common_lines(change.old, change.new)
        old_lines, new_lines = Counter(old.splitlines()), Counter(new.splitlines())
        self.added = new_lines - old_lines if old_lines else new_lines
        self.removed = old_lines - new_lines

    @cached_property
    def lines(self) -> set[bytes]:
        return set(self.change.new.splitlines())

    @cached_property
    def added_words(self) -> list[str]:
        change = self.change
        can_receive_text = change.is_page or (change.is_source and not change.was_page)
        return extract_words(_decode_lines(self.added.elements())) if can_receive_text else []

    @cached_property
    def phrases(self) -> set[Phrase]:
        return set(_iterate_phrases(self.added_words))


class _MovedTextIndex:
    """A lazily built index of the lines and added phrases of the changed files."""

    def __init__(self, diffs: list[_LineChanges]) -> None:
        self._diffs = set(diffs)

    @cached_property
    def _page_count_by_line(self) -> Counter[bytes]:
        page_counts: Counter[bytes] = Counter()
        for diff in self._diffs:
            page_counts.update(diff.lines)
        return page_counts

    @cached_property
    def _page_count_by_phrase(self) -> Counter[Phrase]:
        page_counts: Counter[Phrase] = Counter()
        for diff in self._diffs:
            page_counts.update(diff.phrases)
        return page_counts

    def has_line(self, line: bytes, source: _LineChanges) -> bool:
        """Return whether a file other than `source` contains `line`, as after a page merge."""
        is_indexed = source in self._diffs
        if is_indexed and len(self._diffs) == 1:
            return False  # the edit of one page needs no index
        self_count = 1 if is_indexed and line in source.lines else 0
        return self._page_count_by_line[line] > self_count

    def has_sentence(self, sentence: list[str], source: _LineChanges) -> bool:
        """Return whether `sentence` was added to a file other than `source`."""
        phrases = list(_iterate_phrases(sentence))
        match_count = 0
        for phrase in phrases:
            self_count = 1 if phrase in source.phrases else 0
            if self._page_count_by_phrase[phrase] > self_count:
                match_count += 1
        return match_count > 0 and match_count >= _MIN_MOVED_RATIO * len(phrases)


def _is_scratch(path: str, patterns: Collection[str]) -> bool:
    """Match `patterns` against the end of `path`, so a bare name matches in any directory."""
    return any(fnmatchcase(f"/{path}", f"*/{pattern}") for pattern in patterns)


def _measure_source_loss(diff: _LineChanges, index: _MovedTextIndex) -> TextLoss:
    change = diff.change
    is_binary = not change.old or change.old.startswith(_LFS_POINTER_PREFIX)
    if is_binary and change.old_blob != change.blob:
        return TextLoss(binary_size=change.old_size)
    return _measure_text_loss(diff, index, set())


def _measure_text_loss(
    diff: _LineChanges, index: _MovedTextIndex, removed_names: set[str]
) -> TextLoss:
    change = diff.change
    if not diff.removed:
        return TextLoss()
    nonblank_lines = [line for line in diff.removed.elements() if line.strip()]
    missing_lines = [line for line in nonblank_lines if not index.has_line(line, diff)]
    if removed_names and change.exists:
        missing_lines = [_strip_links_to(removed_names, line) for line in missing_lines]
    missing_words = Counter(extract_words(_decode_lines(missing_lines)))
    added_words = Counter(diff.added_words) if missing_words else Counter()
    lost_lines = len(missing_lines)
    if (missing_words - added_words).total() > _MAX_MINOR_LOSS_WORDS:
        lost_lines, missing_words = _exclude_moved_sentences(missing_lines, diff, index)
    lost_words = (missing_words - added_words).total()
    # A removed blank line counts only together with a lost nonblank line.
    blank_lines = min(diff.removed.total() - len(nonblank_lines), lost_lines)
    is_halved = 2 * change.size <= change.old_size
    needs_total = (
        lost_words > _MAX_MINOR_LOSS_WORDS or is_halved or len(missing_lines) < len(nonblank_lines)
    )
    total_words = len(extract_words(_decode_lines([change.old]))) if needs_total else 0
    return TextLoss(lost_lines + blank_lines, lost_words, total_words)


def _strip_links_to(names: set[str], line: bytes) -> bytes:
    """Remove link targets in `names`: the name of a moved or merged file is not lost text."""

    def strip_target(match: re.Match[str]) -> str:
        return "" if _get_link_name(match[0]) in names else match[0]

    return re.sub(LINK_TARGET, strip_target, _decode_lines([line])).encode()


def _get_link_name(path: str) -> str:
    return path.rpartition("/")[2].lower().removesuffix(".md").replace("%20", " ")


def _exclude_moved_sentences(
    lines: list[bytes], diff: _LineChanges, index: _MovedTextIndex
) -> tuple[int, Counter[str]]:
    """Return the count of `lines` with no moved sentence, and the words that did not move."""
    lost_lines = 0
    missing_words: Counter[str] = Counter()
    for line in lines:
        sentences = [
            extract_words(sentence)
            for sentence in re.split(_SENTENCE_END_PATTERN, _decode_lines([line]))
        ]
        unmoved = [sentence for sentence in sentences if not index.has_sentence(sentence, diff)]
        if len(unmoved) == len(sentences):
            lost_lines += 1
        for sentence in unmoved:
            missing_words.update(sentence)
    return lost_lines, missing_words


def _iterate_phrases(sentence: list[str]) -> Iterator[Phrase]:
    return zip(*(sentence[start:] for start in range(_WORDS_PER_PHRASE)), strict=False)


def _decode_lines(lines: Iterable[bytes]) -> str:
    return b"\n".join(lines).decode(errors="replace")
