"""A broken guard aborts the process, so the cases run in another one."""

import pytest

PRELUDE = """
import jax, jax.numpy as jnp, numpy as np
from jax import lax
from tpgjax.backend.kernel import as_kernel, _SAFE, jaxprs_in_params

def repeat(body, x):
    return lax.while_loop(lambda c: c[0] < x[0], lambda c: (c[0] + 1, body(c[1])), (0.0, x))[1]

def check(function):
    wrapped = jax.jit(lambda x: as_kernel(lambda: function(x)))
    np.testing.assert_allclose(wrapped(x), jax.jit(function)(x), rtol=1e-4)
    print(wrapped.lower(x).compile().as_text().count('inlineable="false"') > 0)

x = jnp.arange(3.0, 9.0)
table = np.arange(100_000, dtype=np.float32)
"""

CASES = {
    "large constant": "check(lambda x: repeat(lambda v: v + jnp.asarray(table)[jnp.int32(v)], x))",
    "large constant in an inner jit": """
inner = jax.jit(lambda v: v + jnp.asarray(table)[jnp.int32(v)])
check(lambda x: repeat(inner, x))""",
    "small sum": "check(lambda x: repeat(lambda v: v + (table[:4095] % v[0]).sum() / 1e4, x))",
    "operand that XLA finds unused": """
unused = x * 2
check(lambda x: repeat(lambda v: (unused + 1, v * 2)[1], x))""",
    "every listed primitive": """
from envs_jax.trig import sincos
def body(v):
    i, m = jnp.int32(v), v.reshape(2, 3).T
    keys = jax.random.split(jax.random.fold_in(jax.random.key(0), i[0]))
    key = jax.random.wrap_key_data(jax.random.key_data(keys[0]))
    unary = [abs, jnp.ceil, jnp.cos, jnp.exp, jnp.expm1, jnp.floor, jnp.log, jnp.log1p, lax.neg,
             lax.logistic, jnp.round, lax.rsqrt, jnp.sign, jnp.sin, jnp.sqrt, jnp.square, jnp.tan,
             jnp.tanh, jnp.flip, jnp.copy, jnp.argmax, jnp.argmin, jnp.max, jnp.min, jnp.isfinite,
             jnp.arctan, jnp.sinh, jnp.cosh, lax.erf, jnp.prod, jnp.cumsum, lax.erfc, lax.lgamma,
             jnp.exp2, jnp.cbrt, jnp.arcsinh, jnp.arccosh, lambda v: jnp.arctanh(v / 99)]
    binary = [jnp.arctan2, jnp.divide, jnp.maximum, jnp.minimum, jnp.power, lax.rem, jnp.subtract,
              lax.eq, lax.ne, lax.ge, lax.gt, lax.le, lax.lt, lax.nextafter]
    bitwise = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.shift_left,
               lax.shift_right_logical, lax.shift_right_arithmetic]
    parts = [f(v) for f in unary] + [f(v, v[::-1]) for f in binary] + [f(i, i % 3) for f in bitwise]
    parts += [~i, (v > 4).any(), (v > 4).all(), v**3, lax.clamp(4.0, v, 5.0)]
    parts += [jnp.arcsin(v / 99), jnp.arccos(v / 99), jnp.pad(v, 1), v[i % 6], v[i[0]]]
    parts += [m[0] * jnp.arange(2), jnp.stack(jnp.unstack(m)), jnp.concatenate(jnp.split(v, 2))]
    parts += [jax.random.normal(key), sincos(v)[0], lax.dynamic_update_slice(v, v[:1], [i[0]])]
    parts += [lax.scan(lambda c, e: (c + e, c), 0.0, v)[1], lax.cond(v[0] > 4, abs, lax.neg, v)]
    parts += [jnp.tile(v, 2), m @ v[:2], jax.grad(lambda v: (v * v + lax.stop_gradient(v))[0])(v)]
    parts += [jax.vmap(jax.grad(jnp.tanh))(v)]
    return v + 1e-5 * sum(jnp.float32(part).sum() for part in parts)
def names(jaxpr):
    inner = [names(j) for e in jaxpr.eqns for j in jaxprs_in_params(e.params)]
    return {e.primitive.name for e in jaxpr.eqns}.union(*inner)
# Several devices bring in `reshard`, and the schedules' tests cover that.
absent = {"reshard"} | ({"one_minus_square"} if jax.__version_info__ < (0, 11) else set())
assert not _SAFE - names(jax.make_jaxpr(lambda x: repeat(body, x))(x).jaxpr) - absent
check(lambda x: repeat(body, x))""",
}
REFUSED = {
    "matrix product": "check(lambda x: repeat(lambda v: (v[:, None] * v @ jnp.eye(6))[0] + v, x))",
    "large sum": "check(lambda x: repeat(lambda v: v + (table[:4096] % v[0]).sum() / 1e4, x))",
    "scatter": "check(lambda x: repeat(lambda v: v.at[jnp.int32(v) % 6].add(1), x))",
    "sort": "check(lambda x: repeat(lambda v: jnp.sort(-v), x))",
}
VMAP = """
def count(x):
    return repeat(lambda v: lax.dynamic_update_slice(v, v[:1] * 2, [jnp.int32(v[1]) % 5 + 1]), x)
mapped, xs = jax.jit(jax.vmap(lambda x: as_kernel(lambda: count(x)))), jnp.stack([x, x + 2])
np.testing.assert_array_equal(mapped(xs), [count(x), count(x + 2)])
compiled = mapped.lower(xs).compile().as_text()
print('inlineable="false"' in compiled, " scatter(" in compiled)
"""


@pytest.fixture(scope="module")
def output(python):
    """What a case prints. All share a process; if that fails, each gets its own to show which."""
    cases = CASES | REFUSED | {"vmap": VMAP}
    try:
        lines = python(PRELUDE + "\n".join(cases.values())).splitlines()
    except AssertionError:
        return lambda name: python(PRELUDE + cases[name]).strip()
    return dict(zip(cases, lines, strict=True)).get


@pytest.mark.parametrize("name", CASES | REFUSED)
def test_results_are_right_with_or_without_a_kernel(output, name):
    assert output(name) == str(name in CASES)


def test_vmap_runs_one_kernel_after_another(output):
    assert output("vmap") == "True False"
