import bz2
import gzip
import lzma
import pickle

import pytest

from pictures import all_boxes, by_name, noise
from shardwright.records import DataError
from shardwright.sources.box_csv.reader import BoxCsvReader

CAT = ["cat", 10, 5, 30, 15]

CAT, DOG = ["cat", 10, 5, 30, 15], ["dog", 1, 2, 8, 9]
HEADER, A_CAT = "image,label,xmin,ymin,xmax,ymax", "cat,10,5,30,15"
POINTS = "x1,y1,x2,y2,x3,y3,x4,y4"


def write(project, tables, images="abc"):
    for seed, name in enumerate(images):
        project.write(f"d/{name}.jpg", noise(seed=seed))
    for name, text in tables.items():
        project.write(f"d/{name}", text)


def by_split(dataset):
    return {split: all_boxes(dataset, split) for split in dataset.result.records}


READ = {
    "four corners": f"path,{POINTS},label\n@,10,5,30,8,29,15,11,12,cat",
    "four corners from 0": "path,x0,y0,x1,y1,x2,y2,x3,y3,label\n@,10,5,30,8,29,15,11,12,cat",
    "landmarks": f"path,x,y,w,h,{POINTS},label\n@,10,5,20,10,11,6,12,7,13,8,14,9,cat",
    "AutoML": "UNASSIGNED,gs://bucket/@,cat,0.25,0.25,,,0.75,0.75,,",
    "SKU-110K": "@,10,5,30,15,cat,40,20",
    "keras-retinanet": "@,,,,,\n@,10,5,30,15,cat",
    "the size of the box": f"{HEADER},width,height\n@,{A_CAT},20,10",
    "the same box again": f"{HEADER},x1,y1,x2,y2,xmin_norm,bbox,angle\n@,{A_CAT},10,5,30,15,0.25,[1],0.0",
    "an annotator's own": f"{HEADER},category1,status,n_bbox\n@,{A_CAT},pet,valid,3",
    "a last delimiter": "@,10,5,30,15,cat,",
    "an id beside the class": f"{HEADER},class_id,type\n@,{A_CAT},7,x\n@,,,,,,,y",
    "other rows": f"{HEADER}\n,,px,px,px,px\n@,{A_CAT}\n\ufeff{HEADER.upper()}\nTotal,,10,5,30,15",
    "spellings": f'{HEADER},\n@,cat,1e1,"5,0",\uff13\uff10,+15',
    "fractions from a corner": "image,label,x,y,w,h\n@,cat,0.25,0.25,0.5,0.5\n@,cat,0,0,0,0.5",
}


def test_what_tools_write(project):
    write(project, {f"{name}.csv": text.replace("@", f"{name}.jpg") for name, text in READ.items()}, READ)
    dataset = project.build("box_csv", "d")
    assert all_boxes(dataset) == {f"{name}.jpg": [CAT] for name in READ}
    assert dataset.result.changes == {
        "coordinates read as fractions": 2,
        "box dropped": 1,
        "image found under another name": 1,
    }
    assert {"repeated header", "row of units", "row of totals", "the column angle"} <= set(dataset.result.passed_over)


REJECTED = {
    "error": (f"{HEADER}\n@,cat,10,#DIV/0!,30,15", "'#DIV/0!' for a coordinate (line 2)"),
    "look-up": (f"{HEADER}\n@,cat,#N/A,#N/A,#N/A,#N/A", "'#N/A' for a coordinate"),
    "class": (f"{HEADER}\n@,#REF!,10,5,30,15", "#REF! for a class"),
    "no class": (f"{HEADER}\n@,NaN,10,5,30,15", "NaN for a class"),
    "empty": (f"{HEADER}\n@,cat,10,,30,15", "nothing for a coordinate"),
    "unit": (f"{HEADER}\n@,cat,10,5,30 mm,15", "'30 mm'"),
    "comma": (HEADER.replace(",", "\t") + "\n@\tcat\t10\t5\t1,030\t15", "source.decimal"),
    "point": (HEADER.replace(",", ";") + "\n@;cat;10;5;1.030;15", "source.decimal"),
    "split": (f"{HEADER},set\n@,{A_CAT},train\n@,{A_CAT},train\n@,{A_CAT},trian", "'trian' for a split"),
    "sizes": (f"{HEADER},width,height\n@,{A_CAT},40,20\n@,{A_CAT},80,40", "another image size on line 3"),
}


def test_a_faulty_cell_rejects_its_record(project):
    tables = {f"{name}.csv": text.replace("@", f"{name}.jpg") for name, (text, _) in REJECTED.items()}
    write(project, tables | {"a.csv": f"{HEADER}\na.jpg,{A_CAT}\na.jpg,cat,nan,5,30,15"}, [*REJECTED, "a"])
    dataset = project.build("box_csv", "d", max_rejects=len(REJECTED))
    assert (all_boxes(dataset), dataset.result.changes) == ({"a.jpg": [CAT]}, {"box dropped": 1})
    messages = {one["file"]: one["message"] for one in dataset.listed()}
    assert [name for name, (_, words) in REJECTED.items() if words not in messages[f"d/{name}.csv"]] == []


FIRST_BOX = {"xmin": "x1", "ymin": "y1", "xmax": "x2", "ymax": "y2"}
REFUSED = {
    "angle": (f"{HEADER},Angle\na.jpg,{A_CAT},30", r"line 2: the column 'Angle'.*turns", {"ignore": ["angle"]}),
    "second box": (f"{HEADER},head_xmin,head_ymax\na.jpg,{A_CAT},12,9", "second box", {"ignore": ["head_*"]}),
    "ignored": (f"{HEADER},ignore\na.jpg,{A_CAT},1", "no object", {"ignore": ["ignore"]}),
    "flag for a split": (f"{HEADER},is_valid\na.jpg,{A_CAT},True", "splits", {"ignore": ["is_valid"]}),
    "scores": (f"{HEADER},conf\na.jpg,{A_CAT},0.9\na.jpg,dog,1,2,8,9,0.1", "source.confidence", {"confidence": 0.5}),
    "two boxes": (f"image,label,{POINTS}\na.jpg,{A_CAT},1,2,8,9", "may be two boxes", {"columns": FIRST_BOX}),
    "two classes": (
        f"{HEADER},class\na.jpg,{A_CAT},animal\na.jpg,dog,,,,,animal",
        "both 'class' and 'label'",
        {"columns": {"label": "label"}},
    ),
    "centres": ("image,label,x,y,w,h\na.jpg,cat,0.5,0.5,0.5,0.5", "centre", {"box_format": "cxcywh"}),
    "makesense.ai": (
        "cat,10,5,20,10,a.jpg,40,20",
        "source.names",
        {"names": ["label", "xmin", "ymin", "w", "h", "image", "image_width", "image_height"]},
    ),
    "GTSDB": (
        "a.jpg;10;5;30;15;11",
        "source.names",
        {"names": ["image", "xmin", "ymin", "xmax", "ymax", "label"], "rename_classes": {"11": "cat"}},
    ),
}


@pytest.mark.parametrize(("text", "words", "remedy"), REFUSED.values(), ids=REFUSED)
def test_a_table_that_could_mean_more_stops_the_build(project, text, words, remedy):
    write(project, {"t.csv": text})
    with pytest.raises(DataError, match=words):
        project.build("box_csv", "d")
    assert all_boxes(project.build("box_csv", "d", remedy)) == {"a.jpg": [CAT]}


def test_halves_show_centres_in_pixels(project):
    write(project, {"t.csv": "image,label,x,y,width,height\na.jpg,cat,12.5,8,5,6"})
    with pytest.raises(DataError, match="cxcywh"):
        project.build("box_csv", "d")


def test_sizes_with_grouped_thousands(project):
    sides = ("1.920", "1,920", "1\xa0920", "1920,0", "1920.000")
    rows = [f"{number}.jpg;cat;10;5;30;15;{side};720" for number, side in enumerate(sides)]
    project.write("t.csv", "\n".join([HEADER.replace(",", ";") + ";width;height", *rows]))
    assert project.build("box_csv", "t.csv", {"images": False}).column("image/width") == [1920] * len(sides)


def test_a_cell_with_more_than_a_box(project):
    write(project, {"t.csv": 'image,label,bbox\na.jpg,cat,[10. 5. 20. 10.]\nb.jpg,cat,"[[1, 2, 3, 4], [5, 6, 7, 8]]"'})
    dataset = project.build("box_csv", "d", {"box_format": "xywh"}, max_rejects=1)
    assert all_boxes(dataset) == {"a.jpg": [CAT]}
    assert "8 coordinates" in dataset.listed()[0]["message"]


def test_a_column_gives_splits(project):
    rows = [f"a.jpg,{A_CAT},TRAIN", f"b.jpg,{A_CAT},test", f"c.jpg,{A_CAT},"]
    write(project, {"t.csv": "\n".join([f"{HEADER},usage", *rows])})
    assert by_split(project.build("box_csv", "d")) == {
        "train": {"a.jpg": [CAT], "c.jpg": [CAT]},
        "test": {"b.jpg": [CAT]},
    }


@pytest.mark.parametrize(
    "tables",
    [
        {"t.csv": f"{HEADER},split\na.jpg,{A_CAT},train\na.jpg,dog,1,2,8,9,test"},
        {"train.csv": f"{HEADER}\na.jpg,{A_CAT}", "test.csv": f"{HEADER}\na.jpg,dog,1,2,8,9"},
    ],
)
def test_a_table_that_was_divided_by_row(project, tables):
    write(project, tables)
    with pytest.raises(DataError, match=r"some of its boxes in the split.*ignore_splits"):
        project.build("box_csv", "d")
    assert sorted(all_boxes(project.build("box_csv", "d", {"ignore_splits": True}))["a.jpg"]) == [CAT, DOG]


def test_tables_that_share_an_image_give_one_record(project):
    cats = f"{HEADER}\na.jpg,{A_CAT}\nb.jpg,{A_CAT}\nc.jpg,{A_CAT}"
    write(project, {"cats.csv": cats, "copy.csv": cats, "dogs.csv": "file,class,x,y,w,h\nC:\\x\\A.JPG,dog,1,2,7,7"})
    dataset = project.build("box_csv", "d")
    assert by_split(dataset) == {"train": {"a.jpg": [CAT, DOG], "b.jpg": [CAT], "c.jpg": [CAT]}}
    assert dataset.result.records == {"train": 3}
    assert {one["path"] for one in dataset.inputs} >= {"d/cats.csv", "d/dogs.csv"}

    project.write("d/dogs.csv", f"{HEADER}\nb.jpg,dog,1,2,8,9")
    rebuilt = project.build("box_csv", "d", full=False)
    assert all_boxes(rebuilt) == {"a.jpg": [CAT], "b.jpg": [CAT, DOG], "c.jpg": [CAT]}
    assert rebuilt.result.records == {"train": 3}


def test_images_of_one_name_in_two_folders_stay_two(project):
    write(project, {"x/t.csv": f"{HEADER}\na.jpg,{A_CAT}", "y/t.csv": f"{HEADER}\na.jpg,dog,1,2,8,9"}, ["x/a", "y/a"])
    assert project.build("box_csv", "d").column("bbox") == [[CAT[1:]], [DOG[1:]]]


def test_two_names_that_lead_to_one_image(project):
    write(project, {"t.csv": f"{HEADER}\nday/a.jpg,{A_CAT}\nnight/a.jpg,dog,1,2,8,9"})
    with pytest.raises(DataError, match=r"both day/a.jpg and night/a.jpg"):
        project.build("box_csv", "d")


def test_another_table_in_the_folder(project):
    write(project, {"t.csv": f"{HEADER}\na.jpg,{A_CAT}", "classes.csv": "cat,0"})
    with pytest.raises(DataError, match=r"classes\.csv"):
        project.build("box_csv", "d")
    assert all_boxes(project.build("box_csv", "d", {"ignore": ["classes.csv"]})) == {"a.jpg": [CAT]}


def test_joined_tables_whose_columns_differ_in_order(project):
    write(project, {"t.csv": f"{HEADER}\na.jpg,{A_CAT}\nimage,label,xmin,xmax,ymin,ymax\nb.jpg,cat,10,30,5,15"})
    with pytest.raises(DataError, match="header again in another order"):
        project.build("box_csv", "d", max_rejects=1)


def test_packed_tables(project):
    packings = {"a.csv.gz": gzip, "b.csv.bz2": bz2, "c.csv.xz": lzma}
    write(project, {name: one.compress(f"{HEADER}\n{name[0]}.jpg,{A_CAT}".encode()) for name, one in packings.items()})
    assert list(by_name(project.build("box_csv", "d"))) == ["a.jpg", "b.jpg", "c.jpg"]


TABLES = {
    "any order": ("ymax,class,xmin,filename,width,height,xmax,ymin\n15,cat,10,a.jpg,40,20,30,5", {}),
    "width and height": ("Image Name;Label;X;Y;Width;Height\r\na.jpg;cat;10,0;5;20;10\r\n", {}),
    "both sizes": ("image,label,width,height,x,y,w,h\na.jpg,cat,40,20,10,5,20,10", {}),
    "centres in fractions": ("file,name,cx,cy,w,h\na.jpg,cat,0.5,0.5,0.5,0.5", {}),
    "x0 and x1": ("path,x0,y0,x1,y1,category\na.jpg,10,5,30,15,cat", {}),
    "Open Images": (
        'ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\na,x,cat,1,"0,25",0.75,0.25,0.75,1',
        {},
    ),
    "no header": ("a.jpg,10,5,30,15,cat", {}),
    "no header, class first": ("a.jpg,cat,10,5,30,15\n./a.jpg,NA,NA,NA,NA,NA", {}),
    "one cell": ('image_id,label,bbox\na,cat,"[10, 5, 20, 10]"', {"box_format": "xywh"}),
    "mapped": (
        "p,q,r,s,t,u\na.jpg,cat,10,5,20,10",
        {"columns": dict(zip(["image", "label", "xmin", "ymin", "width", "height"], "pqrstu", strict=True))},
    ),
}


@pytest.mark.parametrize(("text", "source"), TABLES.values(), ids=TABLES)
def test_box_tables(project, text, source):
    project.write("images/a.jpg", noise())
    project.write("boxes.csv", text)
    assert all_boxes(project.build("box_csv", "boxes.csv", source)) == {"a.jpg": [CAT]}


def test_box_rows_are_grouped_by_image(project):
    for name in "abcde":
        project.write(f"{name}.jpg", noise())
    rows = [
        "a.jpg,cat,10,5,30,15",
        "b.jpg,,,,,",
        "c.jpg,cat,1,2",
        'd.jpg,cat,"1,234",1,5,5',
        "e.jpg,,1,1,5,5",
        "a.jpg,007,10,5,30,15",
    ]
    project.write("boxes.csv", "\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))
    dataset = project.build("box_csv", "boxes.csv", max_rejects=3)
    assert all_boxes(dataset) == {"a.jpg": [CAT, ["007", *CAT[1:]]], "b.jpg": []}
    assert [(one["row"], one["reason"]) for one in dataset.listed()] == [
        (4, "faulty row"),
        (5, "ambiguous number"),
        (6, "faulty class name"),
    ]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("image,label,p,q,r,s", "recognised as the box"),
        ("image,species,x1,y1,x2,y2", "recognised as the class"),
        ("image,label,bbox", "box_format"),
        ("a.jpg,0,1,2,3,4", "Add a header"),
        ("image,width,height,label,x,y,width,height", "twice"),
    ],
)
def test_a_table_that_is_not_understood_names_the_option(project, header, expected):
    project.write("boxes.csv", header)
    with pytest.raises(DataError, match=expected):
        project.build("box_csv", "boxes.csv")


def test_many_tables_of_boxes_have_one_short_fingerprint(project, monkeypatch):
    for number in range(70):
        project.write(f"d/{number}.csv", f"image,xmin,ymin,xmax,ymax,width,height\n{number}.jpg,1,1,5,5,40,20")
    seen, parse = [], BoxCsvReader.parse
    monkeypatch.setattr(BoxCsvReader, "parse", lambda self, file: seen.append(file) or parse(self, file))
    assert len(project.build(source={"format": "box_csv", "path": "d", "images": False}).column("image/width")) == 70
    assert seen[0].fingerprint and len(pickle.dumps(seen[0])) < 1500
