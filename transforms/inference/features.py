"""Settles the schema from the config, the survey of the inputs and the published version."""

import math

from pydantic import ValidationError

from shardwright.records.errors import ConfigError, DataError, suggest
from shardwright.records.schema import Feature, Schema, Shape, free_name, make_feature, named_axes
from shardwright.transforms.columns.conform import default_column
from shardwright.transforms.columns.from_objects import columns_from_values
from shardwright.transforms.columns.selection import Selection, parents_of
from shardwright.transforms.inference.choose import choose_dtype, choose_shape, common_dtype
from shardwright.transforms.inference.observation import Observation
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Job
from shardwright.transforms.plan import Binding, Plan
from shardwright.transforms.settings import FeatureSpec, Settings


def needs_survey(settings: Settings) -> bool:
    return settings.infers_other_columns or any(spec.dtype is None for spec in (settings.features or {}).values())


def settle_features(job: Job, survey: Survey) -> Plan:
    declared, published = job.settings.features or {}, _published_features(job)
    others = _other_columns(job, survey, published)
    specs = declared | dict.fromkeys(others, FeatureSpec())
    if not specs and survey.faults:
        raise DataError(f"No record of the input is sound. The first: {survey.faults[0][1]}")
    if not specs:
        raise DataError("The input has no record with a column to store. Check `source.path` and `exclude`.")

    features, bindings, warnings = {}, {}, list[str]()
    taken = set(specs) | {spec.shape_key or f"{name}_shape" for name, spec in declared.items()}
    try:
        for name, spec in specs.items():
            column = spec.column or name
            dtype, shape = spec.dtype, spec.shape or ()
            if dtype is None:
                if column not in survey.columns and name not in published and survey.columns:
                    raise ConfigError(f"The input has no column {column!r}. {suggest(column, survey.columns)}")
                seen = survey.observation_of(column)
                for part in columns_from_values(name, [(0, spec.default)])[0]:
                    if part.dtype == "float64" and seen.dtypes and all("int" in one for one in seen.dtypes):
                        seen.dtypes[part.dtype] = "its default"
                dtype, inferred_shape = _infer(name, seen, _published_observation(job, published, name), warnings)
                shape = inferred_shape if spec.shape is None else spec.shape
            is_other = name not in declared
            shape_key = free_name(f"{name}_shape", taken) if is_other else spec.shape_key
            optional = spec.optional or is_other
            features[name] = make_feature(name, dtype, shape, spec.encoding, optional=optional, shape_key=shape_key)
            was_optional = name in published and published[name].optional
            marks = free_name(f"{name}_is_null", taken) if is_other and "/" in name and shape else None
            bindings[name] = Binding(
                column, spec.default, spec.dtype is None, marks, optional_if_missing=is_other and not was_optional
            )
            if marks:
                features[marks] = make_feature(marks, "bool", shape, optional=True)
                bindings[marks] = Binding(name, is_null_marks=True)
            if spec.default is not None:
                default_column(name, features[name], spec.default)
        return Plan(Schema(features=features), bindings, warnings)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError(f"With the dtypes found in the input: {cause}") from None


def _other_columns(job: Job, survey: Survey, published: dict[str, Feature]) -> list[str]:
    """The columns that become features without being declared."""
    declared, selection = job.settings.features or {}, Selection.of(job.settings)
    used = set(declared)
    for name, spec in declared.items():
        used |= {spec.column or name, *(dimension for _, dimension in named_axes(spec.shape or ()))}
    # Nulls and empty lists in place of objects show up as a column of the objects' name.
    parents = {parent for name in survey.columns for parent in parents_of(name)}
    parents |= {name for name, seen in survey.columns.items() if seen.holds_objects}
    names = [name for name in survey.names if name not in parents or survey.columns[name].dtypes]
    source = job.settings.source.model_dump(mode="json", exclude_defaults=True)
    if survey.columns and job.previous and job.previous.config.get("source") == source:
        # A feature that readers know stays, as absent, when the newest input lacks it.
        known = job.previous.config.get("features") or {}
        names += [name for name in published if name not in survey.columns and name not in known]
    return [name for name in names if name not in used and selection.is_other(name)]


def _published_features(job: Job) -> dict[str, Feature]:
    """The published version's inferred features, if it was read from the same kind of source."""
    previous, source = job.previous, job.settings.source
    before = previous.config.get("source", {}) if previous else {}
    if previous is None or (before.get("format"), before.get("records", "rows")) != (source.format, source.records):
        return {}
    return {name: one for name, one in previous.record_schema.features.items() if previous.summaries[name].inferred}


def _published_observation(job: Job, published: dict[str, Feature], name: str) -> Observation | None:
    if job.previous is None or name not in published or not job.previous.summaries[name].present:
        return None
    feature, largest = published[name], job.previous.summaries[name].largest_shape
    if feature.shape == "any":
        seen = Observation(ranks={0, 1})
    elif math.prod(largest) == 0:  # only empty lists so far, which settle neither the dtype nor the rank
        return Observation(least_rank=1, sizes=[{None}], empty_dtypes={feature.dtype})
    else:
        seen = Observation(
            ranks={len(feature.shape)}, sizes=[{n if isinstance(n, int) else None} for n in feature.shape]
        )
    seen.dtypes[feature.dtype] = "the published version"
    return seen


def _infer(name: str, seen: Observation, published: Observation | None, warnings: list[str]) -> tuple[str, Shape]:
    dtype = choose_dtype(name, seen)
    if dtype == "string" and 0 < seen.words <= seen.cells // 10:
        warnings.append(
            f"{name} is stored as text, since {seen.words:,} of its {seen.cells:,} cells are not numbers "
            f"({seen.dtypes['string']}). Declare its dtype to reject those rows and keep the numbers."
        )
    if published is not None:
        own = bool(seen.dtypes)
        seen.merge(published)
        widened = (common_dtype(seen) or dtype) if seen.dtypes else choose_dtype(name, seen)
        if own and widened != dtype:
            warnings.append(
                f"{name} is {widened}, to hold the published version's values too, though {dtype} holds today's. "
                "Declare its dtype to change that."
            )
        dtype = widened
    shape = choose_shape(seen)
    if shape == "any":
        warnings.append(
            f"{name} has values of different ranks, so its shape is `any`. Declare a shape if that is wrong."
        )
    return dtype, shape
