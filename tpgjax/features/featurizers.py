"""Featurizers propose one more group for a feature set (section 5.3). None knows a domain."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax import Components, InputError
from envs_jax.random import uniforms
from envs_jax.settings import LARGEST, check_number, look_up
from tpgjax.backend.random import categorical
from tpgjax.backend.tables import gather, tree_where
from tpgjax.features.groups import MAX_GROUPS, FeatureSet, Group
from tpgjax.features.measures import MEASURES, Measure

# A measure stands for `tile_measure` on it. A function returns a group, and whether it offers it.
Featurizer = Measure | Callable[[Array, FeatureSet], tuple[Group, Array]]
FeaturizerWeights = tuple[tuple[Featurizer, float], ...]

_MOVING_WEIGHT = 4  # of a moving point, against a landmark's 1
_MAX_LEAVES, _MAX_TILES = 3, 9999  # of an interaction
_TRIES = 1000


class SamplingWeights(NamedTuple):
    """Factors on the probabilities of mutation's choices, which come from their credit."""

    featurizers: Array | None = None  # one for each featurizer
    components: Array | None = None  # one for each of `Components.names`


def tile_measure(
    measure: Measure, factors: Array | None, key: Array, features: FeatureSet
) -> tuple[Group, Array]:
    """Tile a measure of distinct random components. The first point is a moving one."""
    components = features.vocabulary.components
    offset, *draws = uniforms(key, 1 + len(measure.takes))
    parts: list[Array] = []
    for kind, draw in zip(measure.takes, draws, strict=True):
        earlier = [part for part, same in zip(parts, measure.takes, strict=False) if same == kind]
        weights = np.full(len(components.of(kind)), _MOVING_WEIGHT, np.float32)
        if kind == "point":
            weights[len(components.points) :] = 1 if earlier else 0
        first = components.names.index(components.of(kind)[0])
        unused = jnp.asarray(weights) * (1 if factors is None else factors[first:][: len(weights)])
        for part in earlier:
            unused = jnp.where(jnp.arange(len(weights)) == part, 0, unused)
        parts.append(categorical(draw, unused))
    group = features.tiling(measure, parts, offset)
    # Without an offset, a second copy could add nothing.
    is_new = (features.groups.label != group.label[None]).any(1).all()
    return group, is_new | measure.shifts


def retile(key: Array, features: FeatureSet) -> tuple[Group, Array]:
    """Copy a random group, with a new offset."""
    offset, draw = uniforms(key, 2)
    group = gather(features.groups, features.random_index(draw))
    shifts = features.axes_where(group, lambda reading: reading.measure.shifts)
    return group._replace(offset=jnp.where(shifts, offset, group.offset)), shifts.any()


def interaction(key: Array, features: FeatureSet) -> tuple[Group, Array]:
    """Cross two random groups that differ, if the product is small enough."""
    first, second = (gather(features.groups, features.random_index(u)) for u in uniforms(key, 2))
    axis, taken = jnp.arange(len(first.tiles)), first.used.sum()
    product = tree_where(axis < taken, first, gather(second, axis - taken))
    leaves = features.axes_where(product, lambda reading: reading.number == 0).sum()
    fits = (taken + second.used.sum() <= len(axis)) & (leaves <= _MAX_LEAVES)
    small = jnp.float32(first.size) * jnp.float32(second.size) <= _MAX_TILES
    return product, (first.label != second.label).any() & fits & small


FEATURIZERS: dict[str, Featurizer] = {**MEASURES, "Retile": retile, "Interaction": interaction}
_PAPER = {  # per cent, without flags and with them
    "Retile": (16, 12),
    "Interaction": (15, 15),
    "Flag": (0, 10),
    "Angle": (16, 16),
    "Dist": (13, 12),
    "Dist-X": (11, 9),
    "Dist-Y": (11, 9),
    "Point-XY": (8, 7),
    "Point-X": (5, 5),
    "Point-Y": (5, 5),
    "Scalar": (30, 30),  # the paper's domains have none
}
_CROSSING = {"Retile": 32, "Interaction": 50}


def read_featurizers(
    given: str | Mapping[Any, float] | Iterable[Any], components: Components
) -> FeaturizerWeights:
    """Check a set's name, text such as "Dist: 2, Retile: 1", or featurizers with their weights."""
    pairs: list[tuple[Featurizer, float]]
    if given in ("paper", "crossing"):
        weights = {name: pair[bool(components.flags)] for name, pair in _PAPER.items()}
        weights |= _CROSSING if given == "crossing" else {}
        pairs = [(FEATURIZERS[name], weight) for name, weight in weights.items()]
        pairs = [(each, weight) for each, weight in pairs if _applies(each, components)]
    else:
        pairs = [_read_entry(*entry, components) for entry in _entries(given)]
    if not any(isinstance(each, Measure) and weight for each, weight in pairs):
        raise InputError("no featurizer can make a first feature: the list needs a measure")
    return tuple(pairs)


def _entries(given: Any) -> Iterable[tuple[Any, Any]]:
    try:
        if isinstance(given, str):
            pairs = (each.split(":") for each in given.split(",") if each.strip())
            return [(name.strip(), float(weight)) for name, weight in pairs]
        return dict(given).items()
    except (TypeError, ValueError):
        raise InputError(
            f"featurizers are 'paper', 'crossing' or like 'Dist: 2, Retile: 1', not {given!r:.100}"
        ) from None


def _read_entry(each: Any, weight: Any, components: Components) -> tuple[Featurizer, float]:
    if not isinstance(each, Measure) and not callable(each):
        each = look_up("featurizer", each, FEATURIZERS)
    if not _applies(each, components):
        raise InputError(f"the environment has too few components for {each.name}")
    return each, check_number("a featurizer's weight", weight, float, 0, LARGEST)


def _applies(featurizer: Featurizer, components: Components) -> bool:
    return not isinstance(featurizer, Measure) or featurizer.applies(components)


def mutate_features(
    key: Array,
    features: FeatureSet,
    odds: FeaturizerWeights,
    most_tiles: int,
    leanings: SamplingWeights = SamplingWeights(),  # noqa: B008
) -> tuple[FeatureSet, Array]:
    """Add one group, from featurizers that are drawn until one offers something.

    Also returns that one's number. The set stays as it is if none does in 1,000 tries, or if it
    is at a limit.

    Args:
        odds: Pairs of a featurizer and its weight.
        most_tiles: The limit on the set's tiles.
        leanings: Further factors on the probabilities of featurizers and components.

    >>> import envs_jax, jax, tpgjax
    >>> features = tpgjax.parse_features("Scalar(angle)", envs_jax.CartPole()).resized(2)
    >>> odds = ((tpgjax.FEATURIZERS["Retile"], 1),)
    >>> tpgjax.notation(tpgjax.mutate_features(jax.random.key(0), features, odds, 100)[0])
    ['Scalar(angle)[0.5]', 'Scalar(angle)[0.8]']
    """
    branches = [
        functools.partial(tile_measure, each, leanings.components)
        if isinstance(each, Measure)
        else each
        for each, _ in odds
    ]
    weights = jnp.float32([weight for _, weight in odds])
    weights *= 1 if leanings.featurizers is None else leanings.featurizers

    def propose(carry: tuple[Array, Group, Array, Array]) -> tuple[Array, Group, Array, Array]:
        choice_key, own_key = jax.random.split(jax.random.fold_in(key, carry[0]))
        choice = categorical(uniforms(choice_key, 1)[0], weights)
        group, offered = lax.switch(choice, branches, own_key, features)
        return carry[0] + 1, group, offered & (group.size > 0), choice

    start = jnp.int32(0), gather(features.groups, jnp.int32(0)), jnp.bool_(False), jnp.int32(0)
    _, group, offered, choice = lax.while_loop(lambda c: ~c[2] & (c[0] < _TRIES), propose, start)
    fits = (features.count < MAX_GROUPS) & (features.tiles + group.size <= most_tiles)
    return tree_where(offered & fits, features.add(group), features), choice
