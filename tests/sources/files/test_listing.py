import pytest

from shardwright.pipeline.run import make_request
from shardwright.sources.files.listing import find_files

FILES = [
    "run [1]/a.jsonl",
    "run 1/b.jsonl",
    "d/p10.jsonl",
    "d/p2.JSONL",
    "d/sub/p3.jsonl",
    "d/notes.txt",
    "d/.hidden.jsonl",
    "d/__MACOSX/p.jsonl",
    "d/out/old.jsonl",
]


@pytest.mark.parametrize(
    ("pattern", "keys"),
    [
        ("run [1]/a.jsonl", ["a.jsonl"]),
        ("run [1]/*.jsonl", ["a.jsonl"]),
        ("run [0-9]/*.jsonl", ["run 1/b.jsonl"]),
        ("d", ["p2.JSONL", "p10.jsonl", "sub/p3.jsonl"]),
        ("d/*.jsonl", ["p2.JSONL", "p10.jsonl"]),
        ("d/**/*.jsonl", ["p2.JSONL", "p10.jsonl", "sub/p3.jsonl"]),
        ("d/s*", ["sub/p3.jsonl"]),
    ],
)
def test_what_a_path_means(project, pattern, keys):
    for name in FILES:
        project.write(name, "")
    (project.folder / "d/sub/loop").symlink_to(project.folder / "d")
    request = make_request(project.config(output="d/out"))
    found = [file.key for file in find_files(request, pattern, (".jsonl",))]
    assert [key for key in found if "loop" not in key or pattern == "d"] == keys
