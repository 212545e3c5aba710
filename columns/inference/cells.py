"""What a column's text spells, counted over all its cells, and whether that settles what the column is."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from shardwright.columns.dates import Order
from shardwright.columns.numerals import ERROR
from shardwright.columns.text import NO_VALUE
from shardwright.records.errors import DataError, counted
from shardwright.records.quoting import as_yaml

# The kinds of cell. An empty one, or an error of a spreadsheet, is of none.
NUMBER, TRUTH, WORD = "number", "truth", "word"
LONG = "long"  # a number that float64 would round
FRACTION = "fraction"  # among the numbers of a format that states them to be text
SERIAL = "serial"  # a number that a spreadsheet would show as a date from 1982 to 2050
GROUPED = "grouped"  # with marks between its thousands, beyond doubt
EITHER_WAY = "either way"  # 1,234
LOCAL = "local"  # a number if the decimal mark is stated
DRESSED = "dressed"  # a number with a unit or a sign that cannot be dropped unasked
# Words are also counted as these.
ISO_DATE, DATE = "ISO date", "date"
UNORDERED = "unordered"  # a date that is another if day and month change places
NOT_DAY_FIRST, NOT_MONTH_FIRST = "not day first", "not month first"

_RARE = 100  # under one in so many, other text is more likely a slip than a code
_DATE_NAME = re.compile(r"(?i:^day$|(?<![a-z])(?<![ _]to[ _])(date|datum)(time)?(?![a-z]))|[a-z]Date$")
_DECLARING = " under `features`, with `other_columns: keep` for the rest."


@dataclass
class Cells:
    counts: Counter[str] = field(default_factory=Counter)  # by kind
    examples: dict[str, str] = field(default_factory=dict)  # by kind: a cell and its place

    def merge(self, other: "Cells") -> None:
        self.counts.update(other.counts)
        for kind, example in other.examples.items():
            self.examples[kind] = min(self.examples.get(kind, example), example)

    @property
    def numbers(self) -> int:
        return sum(self.counts[kind] for kind in (NUMBER, LOCAL, DRESSED))

    def doubt(self, name: str, dtype: str, *, has_fractions: bool) -> str | None:
        """Why a table's column cannot be given the dtype that holds all its cells."""
        counts, as_text = self.counts, f"If it is text, declare it with `dtype: string`{_DECLARING}"
        usual, what = max((self.numbers, "numbers"), (counts[TRUTH], "true and false"))
        odd = counts[WORD] + min(self.numbers, counts[TRUTH])
        kind = WORD if counts[WORD] else NUMBER if what != "numbers" else TRUTH
        if odd * _RARE >= usual + odd:
            return None
        if not odd and dtype == "string" and not (counts[LOCAL] or counts[DRESSED]):
            odd, kind = counts[LONG], LONG
        if odd and odd * _RARE < usual + odd:
            return (
                f"{name} is {what}, but for {counted(odd, 'cell')} in {usual + odd:,}, such as {self.examples[kind]}. "
                f"Correct such cells, name in `source.missing` those that mean no value, or declare a dtype that "
                f"rejects their rows. {as_text}"
            )
        if counts[DRESSED]:
            return (
                f"{name} is numbers with a unit or a sign, such as {self.examples[DRESSED]}. Name a unit to take "
                f'off in `source.strip`, such as ["$", kg], and write a minus in front. {as_text}'
            )
        if counts[LOCAL] or (counts[EITHER_WAY] and not (has_fractions or counts[GROUPED])):
            return (
                f"{name} has numbers such as {self.examples.get(LOCAL) or self.examples[EITHER_WAY]}, whose marks may "
                f'be decimal or may part thousands. Set `source.decimal` to "." or ",". {as_text}'
            )
        if _DATE_NAME.search(name) and counts[SERIAL] == counts[NUMBER] > 0:
            return (
                f"{name} has numbers such as {self.examples[SERIAL]}, which is how a spreadsheet counts days. Format "
                f"the cells as dates and save the table again. If they are numbers, declare their dtype{_DECLARING}"
            )
        return None

    def date_order(self, name: str, stated: Order | None, published: Order | None) -> Order | None:
        """How to read a column of dates. None if it is not one, or has nothing but ISO 8601."""
        counts = self.counts
        if counts[DATE] + counts[ISO_DATE] < counts[WORD] + counts[TRUTH] + self.numbers:
            return None
        if not counts[DATE]:
            return published
        misfits: dict[Order, str] = {"day_first": NOT_DAY_FIRST, "month_first": NOT_MONTH_FIRST}
        fitting = [order for order, kind in misfits.items() if not counts[kind] and stated in (None, order)]
        as_text = f"To keep them as they are written, declare it with `dtype: string`{_DECLARING}"
        if not fitting:
            examples = " and ".join(self.examples[kind] for order, kind in misfits.items() if stated in (None, order))
            how = (
                f"`source.day_first: {str(stated == 'day_first').lower()}`" if stated else "one order of day and month"
            )
            raise DataError(f"{name} has dates that do not fit {how}, such as {examples}. Correct them. {as_text}")
        if len(fitting) > 1 and counts[UNORDERED] and published is None:
            raise DataError(
                f"{name} has dates such as {self.examples[UNORDERED]}, and none shows whether the day or the month "
                f"comes first. Set `source.day_first` to true or false. {as_text}"
            )
        return published if published in fitting else fitting[0]


def require_real_classes(name: str, found: Collection[str], published: Collection[str]) -> None:
    """A spreadsheet's error is no class, nor is NA among numbers."""
    errors = {one for one in found if re.fullmatch(f"{ERROR}|#N/A", one)}
    blanks = {one for one in found if one.lower() in ("nan", *NO_VALUE)}
    others = {*found, *published} - errors - blanks
    are_numbers = others and all(re.fullmatch(r"-?[\d.]+", one) for one in others)
    if odd := sorted((errors | blanks if are_numbers else errors).difference(published)):
        raise DataError(
            f"{name} has {odd[0]!r} among its classes. If that means no value, set `source.missing: {as_yaml(odd)}`. "
            "If it is a class, list all of them in the feature's `classes`."
        )
