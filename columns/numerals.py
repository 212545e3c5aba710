"""The ways in which a table's cell can stand for a number without being a plain one."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.records.dtypes import Array

# Patterns for RE2. Those that are not about digits suit Python too.
TOTAL = (
    r"(?i:(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|summa|suma|somme)|zwischensumme|gesamt\w*|"
    r"insgesamt|total g[eé]n[eé]ral|average|mean|razem|toplam|итого|всего|[合総总小][計计]|합계) ?:?"
)
ERROR = r"#[^a-z\s#]{2,14}[!?]|#{3,}|#NV|#Error|Err:\d{3}"  # in any language of a spreadsheet
_CURRENCY = r"(?:US|R|C|A|NZ|HK)?[$€£¥₹₩₽₺¢円元]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?|zł"
UNIT = (
    rf"{_CURRENCY}|[%‰℃]|° ?[CF]?|(?i:[kmcµμn]m[23²³]?|m[²³]|[kmµμ]g|[mcd]l|[mµμn]s|[kmg]?hz|[kmgt]i?b|[kmg]wh?|"
    r"[kh]?pa|lbs?|oz|ft|mph|km/h|secs?|mins?|hrs?|px|db|ppm|bpm|kcal|mmhg|psi|rpm|pcs|deg|"
    r"[mµμk]?(?:g|mol|m)/(?:[dm]?l|[ck]?m[23²³]?|s|kg))"
)
SHORT_UNIT = r"[gmslhtLKVWJN]|m[23]|in|mi"  # which right after digits is as often a code: seat 12L

_GROUP_MARK = "[,'’\xa0\u202f\u2009]"  # noqa: RUF001
_SIGN = "[-+\u2212\u2013\uff0d]"
_DIGITS = r"\p{Nd}+(?:[.\x{ff0e}]\p{Nd}+)?"
RESPELLED = rf"{_SIGN}?(?:{_DIGITS}|[1-9]\d{{0,2}}(?:{_GROUP_MARK}\d{{3}})+(?:\.\d+)?)|-?[\d.]+[eE]\x{{2212}}\d+"
EITHER_WAY = r"[+-]?[1-9]\d{0,2},\d{3}"  # a thousand and more, or a decimal comma
LOCAL = (
    rf"{_SIGN}?(?:(?:\d+|\d{{1,3}}(?:[. '\xa0\x{{202f}}]\d{{3}})+),\d+(?:[eE][+-]?\d+)?|"
    r"\d{1,3}(?: \d{3})+(?:\.\d+)?|[1-9]\d{0,2}\.\d{3}\.\d{3}|\d{1,2}(?:,\d\d)+,\d{3}(?:\.\d+)?)"
)
_AMOUNT = r"(?:\d+(?:[.,' \xa0]\d+)*|\.\d+)"
_GAP = "[ \xa0\u202f]"
DRESSED = (
    rf"\(?{_SIGN}?(?:(?:{_CURRENCY}){_GAP}*{_SIGN}?{_AMOUNT}|{_AMOUNT}(?:{_GAP}*(?:{UNIT})|{_GAP}(?:{SHORT_UNIT})))\)?|"
    rf"\({_AMOUNT}\)|{_AMOUNT}-|-?\d\.\d+[dD][+-]\d+"
)


def whole(pattern: str) -> str:
    """For a whole cell, whatever spaces it has around it."""
    return rf"^[\s\xa0]*(?:{pattern})[\s\xa0]*$"


def find(cells: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(cells.view(pa.large_string()), whole(pattern)).to_numpy(zero_copy_only=False)


def respell(cell: str) -> str:
    """As a plain number, if it matches `RESPELLED`."""
    plain = re.sub(rf"{_GROUP_MARK}(?=\d{{3}}(?!\d))", "", cell)
    plain = unicodedata.normalize("NFKC", plain).replace("\u2212", "-").replace("\u2013", "-")
    return plain if plain.isascii() else "".join(str(unicodedata.digit(one, one)) for one in plain)


def respell_all(cells: pa.Array, chosen: Array) -> pa.Array:
    if not chosen.any():
        return cells
    coded = cells.filter(chosen).dictionary_encode()
    plain = pa.array([respell(cell.decode()).encode() for cell in coded.dictionary.to_pylist()], cells.type)
    return pc.replace_with_mask(cells, chosen, plain.take(coded.indices))


def strip(cells: pa.Array, signs: list[str]) -> pa.Array:
    """Takes these signs and units off the cells that are otherwise numbers."""
    return pc.replace_substring_regex(cells.view(pa.large_string()), _with(signs), r"\1\2").view(cells.type)


def strip_cell(cell: str, signs: list[str]) -> str:
    return re.sub(_with(signs), r"\1\2", cell)


def _with(signs: list[str]) -> str:
    sign = "|".join(map(re.escape, signs))
    return whole(rf"(-?)(?:{sign})?{_GAP}*(-?{_AMOUNT}){_GAP}*(?:{sign})?")
