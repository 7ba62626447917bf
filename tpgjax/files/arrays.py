"""Writing and reading the arrays of a checkpoint, through orbax."""

import logging
import math
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from envs_jax.settings import check_number

_MAX_BYTES = 2**36


class _OneAtATime(ocp.type_handlers.NumpyHandler):
    """If one of many reads at once fails, those that are left print tracebacks."""

    async def metadata(self, infos: Sequence[Any]) -> list[Any]:
        read = super().metadata
        return [(await read([info]))[0] for info in infos]

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> list[Any]:
        read = super().deserialize
        return [(await read([info]))[0] for info in infos]


def write_arrays(folder: Path, arrays: dict[str, np.ndarray], record: dict[str, Any]) -> None:
    """Add a checkpoint to a folder, whole or not at all, and keep the last two."""
    items = {"states": ocp.args.StandardSave(arrays), "runs": ocp.args.JsonSave(record)}
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2,
        create=False,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,
        multiprocessing_options=ocp.options.MultiprocessingOptions(0, {0}, "process-0"),
    )
    folder.mkdir(parents=True, exist_ok=True)
    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with ocp.CheckpointManager(folder, options=options) as manager:
            manager.save((manager.latest_step() or 0) + 1, args=ocp.args.Composite(**items))
    finally:
        logger.disabled = was_disabled


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    if (folder / "manifest.ocdbt").exists():
        return _restore(folder)
    # orbax finds each process's store by a glob, and so merges none under a path with [brackets].
    with tempfile.TemporaryDirectory() as temporary:
        shutil.copytree(folder / "ocdbt.process_0", temporary, dirs_exist_ok=True)
        shutil.copy(folder / "_METADATA", temporary)
        return _restore(Path(temporary))


def _restore(folder: Path) -> dict[str, np.ndarray]:
    # Without a handler for JAX's arrays, orbax would print a warning.
    kinds = (np.ndarray, _OneAtATime()), (jax.Array, ocp.type_handlers.ArrayHandler())
    registry = ocp.type_handlers.create_type_handler_registry(*kinds)
    handler = ocp.PyTreeCheckpointHandler(type_handler_registry=registry)
    stored = handler.metadata(folder).tree
    size = sum(math.prod(each.shape) * each.dtype.itemsize for each in stored.values())
    check_number("its size in bytes", size, int, 0, _MAX_BYTES)
    plain = dict.fromkeys(stored, ocp.RestoreArgs(restore_type=np.ndarray))
    return handler.restore(folder, args=ocp.args.PyTreeRestore(restore_args=plain))
