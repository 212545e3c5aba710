"""A coordinate as a tool or a spreadsheet of any locale writes it."""

import re
import unicodedata

from shardwright.records.errors import shown
from shardwright.transforms.columns import local_numbers
from shardwright.transforms.detection.annotations import RejectedImageError

_COMMA_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_coordinate(text: str, place: str, mark: str | None) -> float:
    """`mark` is the decimal mark, where that is known. A NaN is a number, and is left to the checks of boxes."""
    if text.isdecimal():
        return float(text)
    plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if mark is None and _COMMA_EITHER_WAY.fullmatch(plain):
        raise ambiguous_number(text, place)
    if "," in plain and "." in plain:  # the later is the decimal mark
        mark = max(",.", key=plain.rfind)
    try:
        return float(local_numbers.to_plain_cell(plain, mark or ("," if "," in plain else ".")))
    except ValueError:
        found = repr(shown(text, 40)) if text else "nothing"
        message = f"has {found} for a coordinate ({place}), where a number belongs. Correct it."
        raise RejectedImageError("bbox", "not a number", message) from None


def ambiguous_number(text: str, place: str) -> RejectedImageError:
    message = f"has {text} ({place}), whose mark may be decimal or may group thousands. Give `source.decimal`."
    return RejectedImageError("bbox", "ambiguous number", message)
