import sys

from apache_beam.runners.worker import statecache, statesampler
from apache_beam.transforms import core, userstate

from shardwright.pipeline.overhead import less_overhead


def changeable():
    return [
        core.get_function_args_defaults,
        core._check_fn_use_yield_and_return,
        userstate.get_dofn_specs,
        statesampler.StateSampler,
        statecache.get_deep_size,
        sys.getswitchinterval(),
    ]


def test_overlapping_builds_leave_beam_as_it_was():
    before, first, second = changeable(), less_overhead(), less_overhead()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert all(now != then for now, then in zip(changeable(), before, strict=True))
    second.__exit__(None, None, None)
    assert changeable() == before
