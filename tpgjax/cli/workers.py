"""Where the commands play a simulator's episodes."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from envs_jax import InputError
from tpgjax.evaluation.workers import use_workers

Workers = Annotated[
    int | None, Option(help="Processes for a Gymnasium task; by default one a core, 0 for none.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Of a Dask cluster to use in their place.")
]


@contextlib.contextmanager
def chosen_workers(workers: int | None, scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        with use_workers(workers):
            yield
        return
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs an extra: pip install 'tpgjax[dask]'")
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler!r:.100}") from error
    with client, use_workers(workers, client.get_executor(pure=False)):
        yield
