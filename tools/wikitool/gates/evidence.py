"""The `evidence` rule: quoted citations and sourced numbers must agree with their sources."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from wikitool.changeset.model import Changeset, Claim, ClaimKind, ClaimStatus
from wikitool.core.text import escape_unprintable, format_label, format_truncated_list
from wikitool.gates.reasons import Reason, Rule, truncate_reasons
from wikitool.markdown.document import Document
from wikitool.markdown.prose import Prose, blank_markup
from wikitool.sources.passages import find_quantities

_CITATION_REMEDIATION = (
    "Copy each quotation word for word from the source as it was ingested, with … for an "
    "omission, or remove the claim."
)
_NUMBER_REMEDIATION = (
    "Restore each number, or ingest and cite a source that states the new one; never edit a source."
)
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?\b"
_YEAR = r"(?:1\d|20)\d\d\b"
# These are exempt like the ISO dates that `find_quantities` skips.
_WRITTEN_DATE = (
    rf"\b(?:{_DAY} {_MONTH}(?:,? {_YEAR})?|{_MONTH} (?:{_YEAR}|{_DAY}(?:, {_YEAR})?)"
    rf"|{_YEAR}[-–]{_YEAR})"
)


class _UnquotedNumber(NamedTuple):
    value: "Decimal"
    text: str
    paragraph_text: str
    line_number: int


def check_evidence(changeset: Changeset) -> list[Reason]:
    claims = [claim for claim in changeset.claims if claim.status is ClaimStatus.NOT_FOUND]
    return truncate_reasons(list(map(_build_reason, claims)), "evidence: more in")


def find_unquoted_numbers(new: bytes, old: bytes) -> dict[int, list[str]]:
    """For `require_quotes`, map line numbers to the unsupported numbers that `new` adds there."""
    old_numbers = list(_iter_unquoted_numbers(old))
    unmatched_old = Counter(number.value for number in old_numbers)
    old_paragraphs = {number.paragraph_text for number in old_numbers}
    numbers: dict[int, list[str]] = {}
    # Unchanged paragraphs are matched first, so that a surplus is reported where it was added.
    for number in sorted(
        _iter_unquoted_numbers(new), key=lambda number: number.paragraph_text not in old_paragraphs
    ):
        unmatched_old[number.value] -= 1
        if unmatched_old[number.value] < 0:
            numbers.setdefault(number.line_number, []).append(number.text)
    return numbers


def _iter_unquoted_numbers(page: bytes) -> Iterator[_UnquotedNumber]:
    """Yield each number that no footnote supports."""
    prose = Prose(Document(page))
    derived_labels = set(prose.list_footnote_labels(b"derived:"))
    quoted = {
        (citation.label, quantity.value)
        for citation in prose.quoted_citations
        for quantity in find_quantities(blank_markup(citation.quotation))
    }
    for paragraph in prose.paragraphs:
        labels = paragraph.footnote_labels
        if paragraph.is_heading or derived_labels.intersection(labels):
            continue
        text = re.sub(_WRITTEN_DATE, lambda date: " " * len(date[0]), paragraph.text)
        for value, _, start, end in find_quantities(text):
            if not any((label, value) in quoted for label in labels):
                line_number = paragraph.get_line_number(start)
                yield _UnquotedNumber(value, text[start:end], paragraph.text, line_number)


def _build_reason(claim: Claim) -> Reason:
    text = format_label(claim.text)
    if claim.kind is ClaimKind.CITATION:
        cause = f'"{text}" is not in {format_truncated_list(list(claim.sources))}'
        remediation = _CITATION_REMEDIATION
    else:
        assert claim.passage
        cause = (
            f'"{text}" is in no cited source, but {claim.passage.path}:'
            f'{claim.passage.line_number} has "{format_label(claim.replaced_text)}"'
        )
        remediation = _NUMBER_REMEDIATION
    line = escape_unprintable(f"evidence: {claim.path}:{claim.line_number}: {cause}")
    return Reason(Rule.EVIDENCE, line, (claim.path,), remediation, "not in its source")
