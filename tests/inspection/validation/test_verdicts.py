"""A verdict says what was checked, and is no Yes for media that nothing decoded."""

import io
import re
import wave

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from examples import answer, command, sequence_example, tensor, write_records
from pictures import noise, saved, write_coco
from shardwright.pipeline import write
from shardwright.pipeline.summaries.build import describe_build

pytestmark = pytest.mark.long

JPEG, PAGE = noise(), b"<!DOCTYPE html><html><body>404</body></html>"
PNG = saved(Image.open(io.BytesIO(JPEG)), "PNG")
PIXELS = np.linspace(0, 1, 4 * 6 * 3, dtype="f4")
SIZE = {"image/height": 4, "image/width": 6, "image/channels": 3}
# Its header and its end are sound, so only a decoder finds the fault.
SCRAMBLED = JPEG[: len(JPEG) - 40] + b"\xff\xc0" * 19 + b"\xff\xd9"


def sound():
    with wave.open(stream := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16))
    return stream.getvalue()


def said(result):
    """The answer of the stored report, and what the summary, `validate` and a new report call unchecked."""
    with open(f"{result.path}/report.html") as page:
        headline = re.search("<strong>(.*)</strong>", page.read())[1]
    unchecked = answer("validate", result.path)["unchecked"]
    for lines in (describe_build(result), command("validate", result.path).stdout.splitlines()):
        assert [line.removeprefix("Not checked: ") for line in lines if "Not checked" in line] == unchecked
    return headline, " ".join(unchecked)


def linked(project, content=JPEG):
    project.write("a.bin", content)
    project.jsonl([{"name": "a"}])
    return project.build(features={"x": {"file": "{name}.bin", "dtype": "bytes"}}).result


def from_the_hub(project):
    pq.write_table(pa.table({"image": [{"bytes": JPEG, "path": "a.jpg"}]}), project.path("a.parquet"))
    return project.build("parquet", "a.parquet").result


def boxes(project, **settings):
    project.write("a.jpg", JPEG)
    project.write("own.py", "def same(one): return one\ndef bare(one): return {'x': one['image/encoded']}")
    write_coco(project, {"a.jpg": [[1, 1, 9, 9], {"image": {"width": 40, "height": 20}}]})
    return project.build("coco", "coco.json", **settings).result


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (linked, "The bytes of x (JPEG image) were not decoded."),
        (lambda project: linked(project, sound()), "The bytes of x (WAV audio) were not decoded."),
        (lambda project: linked(project, bytes(range(256)) * 2), "The bytes of x were not decoded."),
        (from_the_hub, "The bytes of image/bytes (JPEG image) were not decoded."),
        (lambda project: write([{"photo": PAGE}], project.output), "The bytes of photo were not decoded."),
        (lambda project: write([{"x": [b"", JPEG]}], project.output, compression="gzip"), "x (JPEG image)"),
        (lambda project: boxes(project, image_check="header"), "`image_check` is `header`"),
        (lambda project: boxes(project, source={"images": False}), "No image is stored"),
        (lambda project: boxes(project, preprocess="own:same"), "`preprocess` may have changed them"),
        (lambda project: boxes(project, preprocess="own:bare"), "so none ran. The bytes of x (JPEG image)"),
        (lambda project: boxes(project, limit=1), "trial run"),
    ],
)
def test_media_that_nothing_decoded_get_no_yes(project, make, words):
    headline, unchecked = said(make(project))
    assert headline.startswith("Unknown.") and words in unchecked


@pytest.mark.parametrize(
    "make", [boxes, lambda project: write([{"hash": bytes(range(32)), "text": b"a " * 999}], project.output)]
)
def test_what_was_all_checked_gets_a_yes(project, make):
    assert said(make(project)) == ("Yes.", "")


@pytest.mark.parametrize(("last", "expected"), [(JPEG, "Yes."), (SCRAMBLED, "No."), (PAGE, "No.")])
def test_decode_settles_it(project, last, expected):
    write([{"x": JPEG}] * 200 + [{"x": last}], project.output, shuffle=False)
    verdict = answer("validate", project.output, "--decode")
    assert [one["record"] for one in verdict["problems"]] == [200] * (last != JPEG)
    assert answer("report", project.output, "--decode", "--output", project.folder)["answer"].startswith(expected)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"image/encoded": PIXELS.tobytes()}, "288 bytes look like a raw array of float32"),
        ({"image/encoded": PIXELS.tobytes(), "image/format": "jpeg", **SIZE}, "a raw array of float32"),
        ({"image/encoded": bytes(range(100, 172)), **SIZE}, "such as uint8 pixels"),
        ({"image/encoded": tensor(PIXELS)}, "TensorProto"),
        ({"image/encoded": JPEG[: len(JPEG) - 99]}, "damaged JPEG image: it is cut short"),
        ({"image/encoded": PAGE}, "an HTML page"),
        ({"image/encoded": "photos/a.jpg"}, "text: photos/a.jpg"),
        ({"image/encoded": SCRAMBLED}, "damaged JPEG image"),
        ({"image/encoded": JPEG, "image/segmentation/class/encoded": bytes(24)}, "a raw array"),
        ({"image/object/mask": [JPEG, PAGE]}, "an HTML page"),
        ({"image": PNG[:60] + bytes(9) + PNG[69:]}, "damaged PNG image"),
        ({"image": SCRAMBLED}, "damaged JPEG image"),
        (sequence_example({}, {"image/encoded": [JPEG, JPEG, SCRAMBLED]}), "damaged JPEG image"),
    ],
)
def test_other_tools_images_that_do_not_decode(tmp_path, record, words):
    (problem,) = answer("validate", write_records(tmp_path / "a", [record] * 9))["problems"]
    assert problem["count"] == 9 and "does not decode" in problem["message"] and words in problem["message"]


def test_raw_pixels_that_are_meant(project):
    record = {"image/encoded": PIXELS.tobytes(), **SIZE}
    schema = project.write("schema.yaml", "image/encoded: {dtype: float32, shape: [4, 6, 3]}")
    assert answer("validate", write_records(project.path("a"), [record]), "--schema", schema)["ok"]
    verdict = answer("validate", write_records(project.path("b"), [record | {"image/format": "RAW"}]))
    assert verdict["ok"] and "does not decode" in verdict["warnings"][0]


def test_an_empty_image_is_named(tmp_path):
    verdict = answer("validate", write_records(tmp_path / "a", [{"image/encoded": b""}]))
    assert verdict["ok"] and "image/encoded is empty" in verdict["warnings"][0]


def test_other_tools_files_say_how_much_was_decoded(tmp_path):
    path = write_records(tmp_path / "a", [{"image": JPEG, "audio": sound()}] * 600)
    verdict = answer("validate", path)
    assert verdict["ok"] and "65 images were decoded" in verdict["checked"]
    assert verdict["unchecked"][0] == "The bytes of audio (WAV audio) were not decoded."
    assert verdict["unchecked"][1].startswith("Of 600 images in image, 535 had only their headers checked.")
    assert answer("validate", path, "--decode")["unchecked"] == verdict["unchecked"][:1]
    assert answer("report", path, "--output", tmp_path)["answer"].startswith("Unknown.")


def test_what_was_left_out_is_in_the_summary_and_the_report(project):
    project.write("a.csv", "x,y\n1,2\nx,y\n3,4\nx,y\n5,6\n")
    built = project.build("csv", "a.csv")
    ((what, (count, place)),) = built.result.passed_over.items()
    assert count == 2 and f"  2  {what}  such as {place}" in describe_build(built.result)
    command("report", project.output, "--output", project.folder)
    for folder in (built.folder, project.folder):
        assert f'{what}</td><td class="count">2</td>' in (folder / "report.html").read_text()
