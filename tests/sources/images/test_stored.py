import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pictures import noise, voc_xml
from shardwright.columns.batch import Origin
from shardwright.pipeline.run import make_request
from shardwright.sources import reader_for
from shardwright.sources.context import ReadContext
from shardwright.sources.images import grouping
from shardwright.sources.images.annotations import AnnotatedImage, Box, Note, Parsed
from shardwright.sources.images.stored import Stored


@given(st.lists(st.tuples(st.sampled_from([-1, -2, "c"]), st.integers(0, 3))))
def test_grouping_keeps_the_order_in_memory_and_on_disk(entries):
    """-1 and -2 have one hash."""
    grouped, expected = grouping.Grouping(), {}
    for number, (key, size) in enumerate(entries):
        grouped.add(key, (number,), size * grouping.HELD_BYTES // 4)
        expected.setdefault(key, []).append((number,))
    assert grouped.get(-1) == grouped.take(-1) == expected.pop(-1, [])
    assert grouped.take(-1) == []
    assert list(grouped.take_all()) == list(expected.items())


@pytest.mark.parametrize(("form", "path"), [("voc", "d"), ("yolo", "d"), ("box_csv", "tables")])
def test_no_input_or_range_grows_with_the_dataset(project, form, path):
    project.write("d/a.jpg", noise())
    project.write("d/a.xml", voc_xml("a.jpg", []))
    project.write("d/a.txt", "")
    project.write("d/classes.txt", "cat")
    for number in range(100):
        project.write(f"d/{number}.jpg", b"")
        project.write(f"d/no image {number}.txt", "")
        project.write(f"tables/{number}.csv", f"image,xmin,ymin,xmax,ymax\n{number}.jpg,1,1,5,5")
    project.write("c.json", json.dumps({"source": {"format": form, "path": path}, "output": "out"}))
    reader = reader_for(ReadContext(make_request(project.path("c.json")), "version", str(project.path("scratch")), ""))
    inputs = reader.find_inputs()
    assert max(len(pickle.dumps(one)) for one in (*inputs, *reader.cut_group(inputs))) < 1500


@pytest.mark.parametrize("odd", ["a\udce9.jpg", 2**70, float("inf")])
def test_annotations_are_stored_whatever_their_names_and_numbers(tmp_path, odd):
    box = Box("cat", "line 1", (1.5, 2, 3, 4), "xyxy", segmentation=[[odd]])
    items = [
        AnnotatedImage(origin=Origin("a", "a", "file"), name=str(odd), split=None, boxes=[box]),
        Note("a", "b", "c"),
    ]
    assert list(Stored.of(items, str(tmp_path / "items"), list[Parsed])) == items
