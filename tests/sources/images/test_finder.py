import pytest

from pictures import noise
from shardwright.records import DataError

CASES = {  # the files, the name in the annotation, and the file that it gets
    "all were converted": ("images/a.png images/b.png", "a.jpg", "images/a.png"),
    "the twin of another extension": ("images/a.png images/b.png images/b.jpg", "a.jpg", None),
    "a mask": ("masks/a.png", "a.jpg", None),
    "a mask of the same name": ("x/SegmentationClass/a.png", "a.png", None),
    "beside its mask": ("photos/a.jpg masks/a.png", "a", "photos/a.jpg"),
    "a folder of masks named as the table": ("labels/a.png images/a.png", "a.png", "images/a.png"),
    "converted copies": ("val/a.png images/a.jpg", "a.jpg", "images/a.jpg"),
    "another batch": ("1/a.jpg 1/b.jpg 2/b.jpg", "a.jpg", None),
    "batches with names of their own": ("1/a.jpg 2/b.jpg", "a.jpg", "1/a.jpg"),
    "above its batch": ("a.jpg 1/b.jpg", "1/a.jpg", None),
    "another split": ("x/train/a.jpg", "a.jpg", None),
    "its own split": ("x/train/a.jpg x/train/b.jpg x/val/b.jpg x/val/c.jpg", "c.jpg", "x/val/c.jpg"),
}


@pytest.mark.parametrize(("files", "name", "expected"), CASES.values(), ids=CASES)
def test_a_search_ends_at_no_other_picture(project, files, name, expected):
    widths = {file: 30 + number for number, file in enumerate(files.split())}
    for file, width in widths.items():
        project.write(f"d/{file}", noise((width, 20)))
    project.write("d/val_labels.csv", f"image,xmin,ymin,xmax,ymax\n{name},1,1,5,5")
    if expected:
        assert project.build("box_csv", "d").column("image/width") == [widths[expected]]
    else:
        with pytest.raises(DataError, match="image not found"):
            project.build("box_csv", "d")
