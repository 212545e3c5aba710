"""Text is read alike however it is packed and encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
import zstandard

from shardwright.records import DataError
from shardwright.sources.files.decoding import open_text, read_text, start_of

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}
TEXT = "name\r\nMöwe\n" + "".join(f"{number}\n" for number in range(9000))


def archive(kind, name, content=b"x\n9\n"):
    stream = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as packed:
            packed.writestr(name, content)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz") as packed:
            (member := tarfile.TarInfo(name)).size = len(content)
            packed.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()], ids=["plain", *PACKERS])
@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (TEXT.encode(), None),
        (TEXT.encode("utf-8-sig"), "cp1252"),
        (TEXT.encode("utf-16"), None),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), None),
        (TEXT.encode("utf-32"), None),
        (TEXT.encode("utf-16-le"), "utf-16-le"),
        (TEXT.encode("cp850"), "cp850"),
    ],
)
def test_the_content_decides_and_not_the_name(project, pack, content, encoding):
    path = str(project.write("a.csv.gz", pack(content)))
    assert start_of(path, encoding) == TEXT
    with open_text(path, encoding) as text:
        assert text.read(9) == TEXT[:9]
        text.seek(0)
        assert text.read() == TEXT


@pytest.mark.parametrize("packing", PACKERS)
def test_streams_that_are_joined_cut_short_or_damaged(project, packing):
    whole = PACKERS[packing](TEXT.encode())
    assert read_text(str(project.write("a", whole * 2))) == TEXT * 2
    damaged = whole[:12] + bytes(40) + whole[52:]
    for content in (whole[:-1], whole[:99], whole + whole[:-9], damaged, whole + damaged + whole * 99):
        path = str(project.write("a", content))
        assert TEXT.startswith(start_of(path)[:4])
        with pytest.raises(DataError, match="damaged or cut short"):
            read_text(path)


def test_a_folder_of_every_packing(project):
    project.write("data/a.csv", "x\n0")
    for number, (packing, pack) in enumerate(PACKERS.items(), 1):
        project.write(f"data/b{number}.csv.{packing}", pack(b"x\n%d" % number))
    assert project.build("csv", "data").column("x") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive("zip", "a.csv"), "packed with zip"),
        (archive("tar", "a.csv"), "LZ4 or tar"),
        (b"version https://git-lfs.example/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
    ],
)
def test_what_is_no_table_is_named(project, content, message):
    project.write("a.csv", content)
    with pytest.raises(DataError, match=message):
        project.build("csv", "a.csv")
