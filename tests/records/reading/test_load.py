import numpy as np
import pytest
import tensorflow as tf

from shardwright.records import ConfigError, load
from shardwright.records.dtypes import DTYPES
from support import Project, assert_same

COUNT = 23
FEATURES = {
    "id": "int64",
    "bbox": {"dtype": "float32", "shape": ["boxes", 4]},
    "label": {"dtype": "int32", "shape": ["boxes"], "encoding": "tensor"},
    "grid": {"dtype": "uint8", "shape": [None, None]},
    "image": {"dtype": "uint8", "shape": "any"},
    "note": {"dtype": "string", "optional": True},
    "extra": {"dtype": "float64", "shape": [None, 2], "optional": True},
}


def record(number):
    boxes = [2, 3, 0, 1, 5][number % 5]
    return {
        "id": number,
        "bbox": [[number, 1, 2, 3]] * boxes,
        "label": list(range(1, boxes + 1)),
        "grid": np.ones((1 + number % 2, 3 - number % 2), int).tolist(),
        "image": np.full((2, 2, 3) if number % 2 else (1, 2), 7).tolist(),
        **({"note": f"n{number}", "extra": [[0.1, 0.2]]} if number % 2 else {}),
    }


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("load"))
    project.jsonl(map(record, range(COUNT)))
    project.build(features=FEATURES, num_shards=3, compression="gzip")
    return project.output


def first(dataset):
    return {k: v.to_list() if isinstance(v, tf.RaggedTensor) else v.numpy() for k, v in next(iter(dataset)).items()}


def ids(dataset):
    return [int(one) for element in dataset for one in np.ravel(element["id"])]


def test_records_come_in_stored_order_with_their_own_shapes(path):
    dataset = load(path, "train")
    assert len(dataset) == COUNT
    shapes = {name: spec.shape for name, spec in dataset.element_spec.items()}
    assert shapes["bbox"].as_list() == [None, 4]
    assert shapes["image"].rank is None
    for number, found in enumerate(dataset.as_numpy_iterator()):
        given = record(number)
        assert_same(found["bbox"], np.array(given["bbox"], np.float32).reshape(-1, 4))
        assert all(found[name].tolist() == given[name] for name in ("id", "label", "grid", "image"))
        assert found["note_present"] == found["extra_present"] == ("note" in given)
        assert found["note"] == given.get("note", "").encode()
        assert_same(found["extra"], np.array(given.get("extra", [])).reshape(-1, 2))
    assert number == COUNT - 1


def test_a_batch_is_padded_with_masks(path):
    dataset = load(path, "train", batch_size=2)
    assert len(dataset) == 12
    assert dataset.element_spec["bbox"].shape.as_list() == [None, None, 4]
    batch = first(dataset)
    assert batch["label"].tolist() == [[1, 2, 0], [1, 2, 3]]
    assert batch["bbox_mask"].tolist() == [[True, True, False], [True, True, True]]
    assert batch["grid"].tolist() == batch["grid_mask"].tolist() == [[[1, 1, 1], [0, 0, 0]], [[1, 1, 0], [1, 1, 0]]]
    assert batch["image"].shape == (2, 2, 2, 3)
    assert (batch["image"] == 7 * batch["image_mask"]).all()
    assert batch["image_mask"].sum() == 2 + 12
    assert batch["extra"].tolist() == [[[0, 0]], [[0.1, 0.2]]]
    assert batch["note_present"].tolist() == [False, True]


def test_lengths_in_place_of_masks(path):
    batch = first(load(path, batch_size=3, padding="lengths", features=["bbox", "grid"]))
    assert batch.keys() == {"bbox", "bbox_lengths", "grid", "grid_lengths"}
    assert batch["bbox_lengths"].tolist() == [2, 3, 0]
    assert batch["grid_lengths"].tolist() == [[1, 3], [2, 2], [1, 3]]


def test_ragged(path):
    dataset = load(path, batch_size=3, ragged=True)
    assert dataset.element_spec["bbox"].shape.as_list() == [None, None, 4]
    assert all(first(dataset)[name] == [record(n)[name] for n in range(3)] for name in ("bbox", "label", "grid"))


def test_a_fixed_size_is_static_and_compiles(path):
    dataset = load(
        path, batch_size=4, pad_to={"boxes": 5, "grid": [2, 3]}, drop_remainder=True, features=["bbox", "grid"]
    )
    assert {name: spec.shape.as_list() for name, spec in dataset.element_spec.items()} == {
        "bbox": [4, 5, 4],
        "bbox_mask": [4, 5],
        "grid": [4, 2, 3],
        "grid_mask": [4, 2, 3],
    }
    count_boxes = tf.function(lambda batch: tf.reduce_sum(tf.cast(batch["bbox_mask"], tf.int32)), jit_compile=True)
    assert sum(int(count_boxes(batch)) for batch in dataset) == 44


def test_overflow_is_an_error_unless_truncation_is_asked_for(path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="label does not fit pad_to=2"):
        list(load(path, batch_size=2, pad_to=2, features=["label"]))
    batch = first(load(path, batch_size=3, pad_to=2, truncate=True, padding="lengths", features=["label"]))
    assert (batch["label"].tolist(), batch["label_lengths"].tolist()) == ([[1, 2], [1, 2], [0, 0]], [2, 2, 0])


def test_buckets_hold_similar_lengths_and_lose_nothing(path):
    dataset = load(path, batch_size=4, bucket_by="boxes", bucket_boundaries=[2, 4], padding="lengths")
    assert sorted(ids(dataset)) == list(range(COUNT))
    assert all(len(set(np.digitize(batch["bbox_lengths"], [2, 4]))) == 1 for batch in dataset)


def test_a_seeded_shuffle_repeats_and_differs_by_epoch(path):
    one, same, other = (load(path, shuffle=True, seed=seed, features=["id"]) for seed in (1, 1, 2))
    epoch = ids(one)
    assert sorted(epoch) == list(range(COUNT)) != epoch
    assert epoch == ids(same) != ids(other)
    assert epoch != ids(one)


@pytest.mark.parametrize("parts", [2, 5, 30])
def test_parts_are_even_and_disjoint(path, parts):
    datasets = [load(path, batch_size=1, part=(index, parts), features=["id"]) for index in range(parts)]
    assert [one for dataset in datasets for one in ids(dataset)] == list(range(COUNT))
    assert max(map(len, datasets)) - min(map(len, datasets)) <= 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"split": "test"}, "Its splits: train"),
        ({"features": ["bbx"]}, "Did you mean 'bbox'"),
        ({"batch_size": 0}, "at least 1"),
        ({"ragged": True}, "need a batch_size"),
        ({"batch_size": 2, "pad_to": {"box": 3}}, "Did you mean"),
        ({"batch_size": 2, "pad_to": {"bbox": [3, 5]}}, "always 4"),
        ({"batch_size": 2, "truncate": True}, "needs pad_to"),
        ({"batch_size": 2, "bucket_boundaries": [2]}, "bucket_by must name"),
        ({"batch_size": 2, "bucket_boundaries": 2}, "must be a list"),
        ({"part": ("0", "2")}, "whole number"),
        ({"part": (2, 2)}, "part must be"),
    ],
)
def test_a_wrong_call(path, options, expected):
    with pytest.raises(ConfigError, match=expected):
        load(path, **options)


def test_every_dtype_pads_and_unbatches(project):
    project.jsonl([{"x": [[1, 0]], "y": 1}, {"x": []}, {"x": [[0, 1], [1, 1]]}])
    features = {f"x_{dtype}": {"dtype": dtype, "shape": [None, 2], "from": "x"} for dtype in DTYPES}
    features |= {f"y_{dtype}": {"dtype": dtype, "from": "y", "optional": True} for dtype in DTYPES}
    stored = project.build(features=features).records()
    batch, record = first(load(project.output, batch_size=3)), first(load(project.output))
    for name in features:
        assert_same(np.asarray(record[name], stored[0][name].dtype), stored[0][name])
        assert_same(batch[name][0, :1] if name[0] == "x" else batch[name][0, ...], stored[0][name])


def test_a_mask_does_not_replace_a_feature_of_its_name(project):
    project.jsonl([{"x": [1], "x_mask": 5}, {"x": [1, 2], "x_mask": 6}])
    project.build()
    batch = first(load(project.output, batch_size=2))
    assert (batch["x_mask"].tolist(), batch["x_mask_"].tolist()) == ([5, 6], [[True, False], [True, True]])


def test_keras_trains_on_records_of_varying_length(project):
    import keras

    random = np.random.default_rng(0)
    project.jsonl({"steps": random.normal(n % 2, 0.3, (1 + n % 7, 3)).tolist(), "label": n % 2} for n in range(128))
    project.build(features={"steps": {"dtype": "float32", "shape": [None, 3]}, "label": "int64"})
    dataset = load(project.output, "train", batch_size=16, shuffle=True, seed=0)

    keras.utils.set_random_seed(0)
    steps, mask = keras.Input((None, 3)), keras.Input((None,), dtype="bool")
    pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.Dense(8, "relu")(steps), mask=mask)
    model = keras.Model([steps, mask], keras.layers.Dense(1, "sigmoid")(pooled))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    pairs = dataset.map(lambda batch: ((batch["steps"], batch["steps_mask"]), batch["label"]))
    losses = model.fit(pairs, epochs=4, verbose=0, shuffle=False).history["loss"]
    assert losses[-1] < losses[0] / 2


def test_a_batch_in_which_no_record_has_an_optional_tensor(project):
    project.jsonl([{"x": [1]}, {}])
    project.build(
        features={"x": {"dtype": "int8", "shape": [None], "encoding": "tensor", "optional": True}}, num_shards=2
    )
    assert [batch["x"].numpy().tolist() for batch in load(project.output, batch_size=1)] == [[[1]], [[]]]
