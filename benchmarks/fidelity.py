"""Prints how often the fidelity check of `ingest` warns on the files in DIRECTORY.

It also alters each conversion that has no warning, and prints how often the check detects that.
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

from wikitool.core.errors import CommandError
from wikitool.sources import office, pdf, web
from wikitool.sources.convert import convert_to_markdown
from wikitool.sources.fidelity import list_fidelity_warnings

ALTERATIONS = {"line deleted": (r"(?m)^.*\w.*$", ""), "digit added": (r"\d+", r"\g<0>7")}


def main(directory: Path) -> None:
    file_counts: Counter[str] = Counter()
    warning_counts: Counter[str] = Counter()
    detections: dict[str, list[bool]] = {name: [] for name in ALTERATIONS}
    spy = Mock(wraps=list_fidelity_warnings)
    for module in (office, pdf, web):
        vars(module)["list_fidelity_warnings"] = spy
    for path in sorted(directory.iterdir()):
        try:
            converted = convert_to_markdown(path.suffix, path.read_bytes())
        except CommandError as error:
            print(f"{path.name}: refused: {error.reason}")
            continue
        warnings = [warning for warning in converted.warnings if " has, but " in warning]
        file_counts[path.suffix] += 1
        warning_counts[path.suffix] += bool(warnings)
        for warning in warnings:
            print(f"{path.name}: {warning}")
        original, text = spy.call_args.args
        for name, (pattern, replacement) in ALTERATIONS.items():
            if not warnings and (matches := list(re.finditer(pattern, text))):
                match = random.Random(path.name).choice(matches)
                altered = text[: match.start()] + match.expand(replacement) + text[match.end() :]
                detections[name].append(bool(list_fidelity_warnings(original, altered)))
    for name, results in detections.items():
        print(f"{name}: {sum(results)} of {len(results)} detected")
    for suffix, file_count in file_counts.items():
        print(f"{suffix}: {warning_counts[suffix]} of {file_count}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
