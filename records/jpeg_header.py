"""The size of an ordinary JPEG. By hand, since Pillow takes ten times as long, which is half of an image's cost.

Any file with something to interpret or to doubt is left to Pillow, to which a property test holds this.
"""

import struct

_START_OF_SCAN, _QUANTIZATION, _JFIF = 0xDA, 0xDB, 0xE0
_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_OPAQUE = (0xC4, 0xDD, 0xFE)  # Huffman tables, the restart interval, a comment
_read_segment = struct.Struct(">BBH").unpack_from
_read_frame = struct.Struct(">BHHB").unpack_from


def plain_jpeg_size(content: bytes) -> tuple[int, int] | None:
    """Width and height, if this is a grey or colour JPEG with no EXIF tags that is not cut short."""
    if not (content.startswith(b"\xff\xd8") and content.endswith(b"\xff\xd9")):
        return None
    position, size = 2, None
    while position + 4 <= len(content):
        mark, kind, length = _read_segment(content, position)
        start, position = position + 4, position + 2 + length
        if mark != 0xFF or length < 2 or position > len(content) - 2:
            return None
        if kind == _START_OF_SCAN:
            return size
        if kind in _FRAMES and size is None and length >= 8:
            bits, height, width, channels = _read_frame(content, start)
            if bits != 8 or channels not in (1, 3) or length != 8 + 3 * channels or not (width and height):
                return None
            size = width, height
        elif kind == _QUANTIZATION:
            if (length - 2) % 65 or any(table >= 16 for table in content[start:position:65]):
                return None
        elif not (kind in _OPAQUE or (kind == _JFIF and length >= 16)):
            return None
    return None
