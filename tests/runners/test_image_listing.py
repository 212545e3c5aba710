"""Workers find their images in an object store without each listing the folder."""

import json

import pytest

from pictures import noise, voc_xml, write_coco
from shardwright.pipeline.run import make_request
from shardwright.records import storage
from shardwright.sources import reader_for
from shardwright.sources.context import ReadContext
from shardwright.sources.images import finder, shared_index
from shardwright.sources.images.annotations import AnnotatedImage


@pytest.mark.parametrize("form", ["voc", "coco"])
def test_no_worker_lists_the_images_or_asks_for_each(s3, project, monkeypatch, form):
    monkeypatch.setattr(finder, "_ONE_REQUEST", 2)
    monkeypatch.setattr(shared_index, "PAGE_KEYS", 3)
    for number in range(4):
        project.write(f"d/JPEGImages/{number}.jpg", noise(seed=number))
        if form == "voc":
            project.write(f"d/Annotations/{number}.xml", voc_xml(f"{number}.JPG", [("cat", 1, 1, 5, 5)]))
        else:
            write_coco(project, {f"absent/{number}.jpg": [[1, 1, 5, 5]]}, f"d/{number}.json")
    s3.upload(project.path("d"))
    project.write("c.json", json.dumps({"source": {"format": form, "path": s3.url}, "output": "out"}))
    context = ReadContext(make_request(project.path("c.json")), "version", str(project.path("scratch")), "")
    with storage.remembering("first", "out"):
        inputs = reader_for(context).find_inputs()

    s3.proxy.reset()
    found = []
    for worker, file in enumerate(inputs):
        finder._folders_of.cache_clear()
        with storage.remembering(f"worker {worker}", "out"):
            items = [item for piece in reader_for(context).cut(file) for item in piece.detail]
        found += [(item.name, item.size) for item in items if isinstance(item, AnnotatedImage)]
    assert found == [(f"{number}.jpg", len(noise(seed=number))) for number in range(4)]
    asked = [seen.path for seen in s3.proxy.seen if "JPEGImages" in seen.path]
    assert [path for path in asked if "max-keys=1&" not in f"{path}&"] == []
