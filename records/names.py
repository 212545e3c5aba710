"""Names of files, folders and classes, as different systems and people spell them."""

import re
import unicodedata

_USUAL_SPLITS = "training|train|validation|valid|val|testing|test"
SPLITS = f"{_USUAL_SPLITS}|dev|eval"
# Also in Xtrain and testY.
SPLIT_WORD = re.compile(rf"(?<![a-z]{{2}})(?<![a-wz])({SPLITS})(?=[xy]?(?![a-z]))", re.IGNORECASE)
# For where a match decides a split unasked: among images, dev and eval are as often something else.
USUAL_SPLIT_WORD = re.compile(rf"(?<![a-z])({_USUAL_SPLITS})(?![a-z])")
SPLIT_FOLDER = re.compile(rf"(?i)(?:split[-=])?({SPLITS})[-_ ]?(?:data|set|split|images|labels)?[-_ \d]*")


def composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)


def encodable(name: str) -> str:
    """With escapes for what UTF-8 cannot hold, such as the bytes of a file name from a Windows archive."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()
