"""What the published version says of the schema, which a rebuild starts from."""

import math
from typing import Any

from shardwright.records.schema import Feature, Shape
from shardwright.transforms.config.source_spec import Choosing
from shardwright.transforms.config.spellings import as_list
from shardwright.transforms.inference.observation import Observation
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Job


def given_shape(feature: Feature) -> Shape:
    return (None,) * (1 + len(feature.row_lengths)) if feature.row_lengths else feature.shape


def as_observed(job: Job) -> Survey:
    """What a survey of the published version's inputs found, as far as its schema shows."""
    assert job.previous is not None
    survey, published, declared = Survey(), job.previous.record_schema.features, job.settings.features or {}
    for name in published:
        if name in declared or job.previous.summaries[name].inferred or job.settings.has_images:
            column = declared[name].source_column(name) if name in declared else name
            survey.add(-1, {column: published_observation(job, published, name) or Observation()})
    return survey


def has_published_sources(job: Job) -> bool:
    """Whether each source is configured as one of the published version's was."""
    before = _published_sources(job)
    shared = set(Choosing.model_fields)
    now = [source.model_dump(mode="json", exclude_defaults=True, exclude=shared) for source in job.settings.sources]
    return all(
        one in [{key: value for key, value in old.items() if key not in shared} for old in before] for one in now
    )


def _published_sources(job: Job) -> list[dict[str, Any]]:
    return as_list(job.previous.config.get("source", [])) if job.previous else []


def published_features(job: Job) -> dict[str, Feature]:
    """The published version's inferred features, if it was read from the same kind of source."""
    previous = job.previous
    before = {(one.get("format"), one.get("records", "rows")) for one in _published_sources(job)}
    if previous is None or before.isdisjoint((source.format, source.records) for source in job.settings.sources):
        return {}
    return {name: one for name, one in previous.record_schema.features.items() if previous.summaries[name].inferred}


def published_observation(job: Job, published: dict[str, Feature], name: str) -> Observation | None:
    if job.previous is None or name not in published or not job.previous.summaries[name].present:
        return None
    feature, largest = published[name], job.previous.summaries[name].largest_shape
    if feature.shape == "any":
        seen = Observation(ranks={0, 1})
    elif feature.row_lengths:
        rank = len(given_shape(feature))
        seen = Observation(ranks={rank}, sizes=[{None}] * rank, uneven="the published version")
    elif math.prod(largest) == 0:  # only empty lists so far, which settle neither the dtype nor the rank
        return Observation(least_rank=1, sizes=[{None}], empty_dtypes={feature.dtype})
    else:
        seen = Observation(
            ranks={len(feature.shape)}, sizes=[{n if isinstance(n, int) else None} for n in feature.shape]
        )
    seen.dtypes[feature.dtype] = "the published version"
    return seen
