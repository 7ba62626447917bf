"""Without a private name of JAX or an option of XLA, training only gets slower."""

import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tpgjax.backend import kernel
from tpgjax.training import batch

NAMES = [
    "jax.experimental.xla_metadata.set_xla_metadata",
    "jax.extend.core.ClosedJaxpr",
    "jax.extend.core.jaxpr_as_fun",
    "jax.extend.core.jaxprs_in_params",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_becomes_plain_code(monkeypatch, name):
    monkeypatch.delattr(name)
    spec = importlib.util.find_spec("tpgjax.backend.kernel")
    spec.loader.exec_module(fresh := importlib.util.module_from_spec(spec))
    double = jax.jit(lambda x: fresh.as_kernel(lambda: 2 * x))
    assert double(np.int32(2)) == 4
    assert "inlineable" not in double.lower(np.int32(2)).as_text()
    assert not fresh.fits_kernel(jnp.sin, 1.0)


def test_only_unknown_options_and_values_are_dropped():
    assert (
        kernel.known_options(kernel.SINGLE_THREADED | {"xla_gone": True}) == kernel.SINGLE_THREADED
    )
    assert kernel.known_options({"xla_cpu_scheduler_type": "GONE"}) == {}


def test_a_batch_compiles_with_an_unknown_option(monkeypatch):
    class Counter:
        def init(self, key):
            return jnp.int32(7)

    jax.tree_util.register_pytree_node(Counter, lambda _: ((), None), lambda *_: Counter())
    monkeypatch.setattr(batch, "_OPTIONS", {"xla_gone": True})
    (runs := batch.Batch([Counter()], [0], 1)).start()
    assert runs.states() == [7]


@pytest.mark.slow
def test_training_goes_on_without_them_all(python):
    code = f"""
        import importlib
        import flax.linen, optax
        for name in {NAMES}:
            module, _, name = name.rpartition(".")
            delattr(importlib.import_module(module), name)
        import envs_jax, tpgjax
        tpgjax.training.batch._OPTIONS = dict(xla_gone=True)
        algo = tpgjax.TPG(envs_jax.make("cartpole"), roots=20)
        print(len(tpgjax.train(algo, 2).history.best))
    """
    assert python(code, JAX_NUM_CPU_DEVICES="2") == "2\n"
