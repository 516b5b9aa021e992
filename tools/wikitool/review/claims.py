"""Shows whether a cited source has each new number and quotation, and the passage that does."""

from wikitool.changeset.model import Claim, ClaimStatus
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import JsonObject, format_count, format_label
from wikitool.review.render import Style, StyledLine, build_line

_MAX_PASSAGE_LENGTH = 300
_STATUS_LABELS = {
    ClaimStatus.NOT_FOUND: "not in a cited source",
    ClaimStatus.NO_SOURCE: "cites no source",
    ClaimStatus.UNREADABLE: "not found, but a cited source has no readable text",
    ClaimStatus.FOUND: "in a cited source",
}


def render_claims(claims: list[Claim], max_count: int) -> list[StyledLine]:
    """Render the first `max_count` of one page's `claims`, the unsupported ones first."""
    ranked = sorted(claims, key=lambda claim: list(ClaimStatus).index(claim.status))
    lines = []
    for claim in ranked[:max_count]:
        style = Style.PLAIN if claim.status is ClaimStatus.FOUND else Style.FLAG
        text = f'{claim.line_number}: "{format_label(claim.text)}": {_STATUS_LABELS[claim.status]}'
        lines.append(build_line(2, text, style))
        if passage := claim.passage:
            excerpt = format_label(passage.text, _MAX_PASSAGE_LENGTH)
            lines.append(
                build_line(2, f"  {passage.path}:{passage.line_number}: {excerpt}", Style.DIM)
            )
    if omitted := ranked[max_count:]:
        found_count = sum(claim.status is ClaimStatus.FOUND for claim in omitted)
        text = f"and {format_count(len(omitted), 'more claim')}, {found_count:,} in a cited source"
        lines.append(build_line(2, text, Style.DIM))
    return lines


def serialize_claim(claim: Claim) -> JsonObject:
    passage = claim.passage
    return {
        "kind": claim.kind.value,
        "line": claim.line_number,
        "text": format_label(claim.text, _MAX_PASSAGE_LENGTH),
        "status": claim.status.value,
        "passage": passage
        and {
            "path": redact_secrets(passage.path),
            "line": passage.line_number,
            "text": format_label(passage.text, _MAX_PASSAGE_LENGTH),
        },
    }
