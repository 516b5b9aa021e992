"""Preserves the East Asian list numbers of Word, which anydoc would write as Arabic digits.

Each number is delimited in the list's definition, and formatted after anydoc has counted.
"""

import re

from turbohtml import Document

_DIGITS = "〇一二三四五六七八九"
_SEQUENCES = {
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテト",
    "irohaFullWidth": "イロハニホヘトチリヌルヲワカヨタレソツネ",
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
}
LIST_NUMERALS = " ".join([_DIGITS, "十", *_SEQUENCES.values()])
_COUNTING_FORMAT = re.compile(r"(chinese|japanese|taiwanese)Counting(Thousand)?")
_START, _END = "\ufdd0", "\ufdd1"  # noncharacters, which Unicode reserves for internal use


def delimit_list_numbers(numbering: Document) -> None:
    for definition in numbering.find_all(["w:abstractNum", "w:num"]):
        placeholders = {}
        for level in definition.find_all("w:lvl"):
            for number_format in level.find_all("w:numFmt"):
                name = number_format.attr("w:val") or ""
                if name in _SEQUENCES or _COUNTING_FORMAT.fullmatch(name):
                    placeholder = f"%{int(level.attr('w:ilvl') or 0) + 1}"
                    placeholders[placeholder] = f"{_START}{name}{placeholder}{_END}"
            if level.find("w:isLgl"):  # legal numbering shows every level in Arabic digits
                continue
            for template in level.find_all("w:lvlText"):
                pieces = re.split(r"(%\d)", template.attr("w:val") or "")
                template.attrs["w:val"] = "".join(placeholders.get(item, item) for item in pieces)


def format_list_numbers(text: str) -> str:
    pattern = f"{_START}([A-Za-z]+)([0-9]+){_END}"
    return re.sub(pattern, lambda match: _format_number(match[1], int(match[2])), text)


def _format_number(format_name: str, number: int) -> str:
    if sequence := _SEQUENCES.get(format_name):
        return sequence[number - 1] if 0 < number <= len(sequence) else str(number)
    if number < 10:
        return _DIGITS[number]
    if number < 100:
        return f"{_DIGITS[number // 10]}十{_DIGITS[number % 10]}".lstrip("一").rstrip("〇")
    return str(number)
