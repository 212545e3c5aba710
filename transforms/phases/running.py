"""How a step is run, and how it hands out the work of the next."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from shardwright.builder.workers import call_in_worker
from shardwright.settings.request import RunnerEnv
from shardwright.transforms.progress import Context, Count, Progress, Task, load_context

Output = Task | Progress | Count
Step = Callable[[Any, Context], Iterable[Any]]
_Known = TypeVar("_Known")


def perform(env: RunnerEnv, step: Step, item: Any, context_path: str) -> list[Any]:
    os.environ.update(env.environment)  # this may be a helper, which was started before the flags were read
    context = load_context(context_path)
    with context.job.remembering(), context.job.request.staging.showing_life(context.job.version):
        outputs = list(step(item, context))
    return [one._replace(context=context_path) if isinstance(one, Task) else one for one in outputs]


def perform_anywhere(env: RunnerEnv, step: Step, item: Any, context_path: str) -> list[Any]:
    return call_in_worker(env.token, item.size, perform, env, step, item, context_path)


def known(value: _Known | None) -> _Known:
    assert value is not None, "an earlier step sets this"
    return value


def hand_out_chunks(progress: Progress) -> list[Task]:
    chunks, progress.chunks = sorted(progress.chunks, key=lambda chunk: chunk.number), []
    context = Context(known(progress.job), progress.plan).store()
    return [Task(str(chunk.number), chunk, context) for chunk in chunks]
