"""Generated images and annotations."""

import io
import json
import struct
import zlib

import numpy as np
import tensorflow as tf
from PIL import Image

TEXT = "image/object/class/text"
_TO_STORED = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def saved(image, kind="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def png_chunk(kind, content):
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))


def in_folder(project, images, source=None, **settings):
    """Builds the files as the one class of an image folder."""
    for name, content in images.items():
        project.write(f"photos/a/{name}", content)
    return project.build("image_folder", "photos", source, **settings)


def noise(size=(40, 20), seed=0, kind="JPEG", mode="RGB"):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    return saved(Image.fromarray(pixels).convert(mode), kind)


def with_object(box, size=(80, 48)):
    """A white rectangle on black."""
    image = Image.new("RGB", size)
    image.paste("white", box)
    return image


def turned(upright, orientation, kind="JPEG"):
    """The file in which a camera would store the image."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = upright.transpose(Image.Transpose[_TO_STORED[orientation]]) if orientation in _TO_STORED else upright
    return saved(stored, kind, exif=exif)


def extent(pixels):
    """The box around what is bright."""
    rows, columns = np.nonzero(np.asarray(pixels).reshape(*pixels.shape[:2], -1)[..., 0] > np.max(pixels) / 2)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def decoded(content):
    return tf.io.decode_image(np.asarray(content).item()).numpy()


def write_coco(project, images, name="coco.json", categories=("cat", "dog"), first_category=1):
    """`images` maps a file name to its annotations: boxes as x, y, w, h, or dicts. An `image` key adds to the image."""
    entries, annotations = [], []
    for number, (file, objects) in enumerate(images.items(), 1):
        path = project.path(name).parent / file
        if not path.exists() and "absent" not in file:
            project.write(path, noise(seed=sum(file.encode())))
        entries.append({"id": number, "file_name": file})
        for one in objects:
            fields = one if isinstance(one, dict) else {"bbox": one}
            if "image" in fields:
                entries[-1] |= fields["image"]
            else:
                annotations.append(
                    {"id": len(annotations), "image_id": entries[-1]["id"], "category_id": first_category, **fields}
                )
    named = [{"id": number, "name": one} for number, one in enumerate(categories, first_category)]
    project.write(name, json.dumps({"annotations": annotations, "images": entries, "categories": named}))


def voc_xml(file, objects, size=(40, 20)):
    """`objects` are a name and four corners, or XML."""
    template = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    items = "".join(one if isinstance(one, str) else template.format(*one) for one in objects)
    sides = f"<width>{size[0]}</width><height>{size[1]}</height>"
    return f"<annotation><filename>{file}</filename><size>{sides}</size>{items}</annotation>"


def by_name(dataset, split=None):
    splits = [split] if split else dataset.manifest["splits"]
    return {record["image/filename"].item().decode(): record for one in splits for record in dataset.records(one)}


def boxes_of(record):
    return [
        [text.decode(), *np.round(box.astype(float), 3).tolist()]
        for text, box in zip(record[TEXT], record["bbox"], strict=True)
    ]


def all_boxes(dataset, split=None):
    return {name: boxes_of(record) for name, record in by_name(dataset, split).items()}


def write_detection_set(project, count):
    """The same images as coco.json, voc/, yolo/, boxes.csv and classes/."""
    boxes = {f"images/{n}.jpg": (n % 2, 1 + n % 7, 2, 20 + n % 9, 15) for n in range(count)}
    for number, file in enumerate(boxes):
        project.write(file, noise(seed=number))
    objects = {file: [{"bbox": [x, y, r - x, b - y], "category_id": 1 + c}] for file, (c, x, y, r, b) in boxes.items()}
    write_coco(project, objects)
    rows = [f"{file},{['cat', 'dog'][c]},{x},{y},{r},{b}\n" for file, (c, x, y, r, b) in boxes.items()]
    project.write("boxes.csv", "filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows))
    project.write("yolo/data.yaml", "train: ../images/train\nnames: [cat, dog]\n")
    for n, (file, (kind, *corners)) in enumerate(list(boxes.items())[:20]):
        name = ["cat", "dog"][kind]
        for folder in ("voc/JPEGImages", "yolo/images/train", f"classes/{name}"):
            project.write(f"{folder}/{n}.jpg", project.path(file).read_bytes())
        project.write(f"voc/Annotations/{n}.xml", voc_xml(f"{n}.jpg", [(name, *corners)]))
        project.write(f"yolo/labels/train/{n}.txt", f"{kind} 0.5 0.5 0.25 0.5\n")
