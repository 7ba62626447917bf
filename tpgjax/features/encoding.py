"""Tile coding: from observations to active tiles, for many agents or episodes (*lanes*) at once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tpgjax.backend import fingerprints
from tpgjax.backend.loops import in_lock_step, sum_rows
from tpgjax.backend.tables import compact, gather, gather_flat, length, repeat_rows, resize, take
from tpgjax.features.groups import FeatureSet
from tpgjax.features.vocabulary import Measurement, Vocabulary

# LLVM unrolls a shorter loop instead of vectorising it.
MIN_CELLS, VECTOR = 48, 8


class Axis(NamedTuple):
    """Adds `stride × clip(floor(gain × measurement + bias), 0, last)` to a tile's number."""

    measurement: Array
    gain: Array
    bias: Array
    last: Array
    stride: Array


class LoweredSet(NamedTuple):
    """A feature set with each measurement listed once, for all its tilings; or a table of such."""

    vocabulary: Vocabulary
    measurements: Measurement  # [measurements]
    measured: Array  # bool[measurements]: those that count
    axes: Axis  # [groups, axes]
    depths: Array  # int32[groups]: the axes that count
    first: Array  # int32[groups]: the number of each group's first tile

    @staticmethod
    def of(features: FeatureSet, first: Array) -> "LoweredSet":
        """Lower a set whose tiles are numbered from `first` on."""
        vocabulary, groups, _ = features
        used = groups.used.ravel()
        reading, parts = groups.reading.ravel(), groups.parts.reshape(len(used), -1)
        words = jnp.uint32(jnp.concatenate([reading[:, None], parts], axis=1))
        distinct, indices = fingerprints.distinct(fingerprints.of(words), used)

        bounds = jnp.float32([(each.low, each.high) for each in vocabulary.readings])
        low, high = jnp.moveaxis(gather(bounds, groups.reading), -1, 0)
        tiles = jnp.maximum(groups.tiles, 1)
        gain = jnp.float32(tiles) / (high - low)
        axes = Axis(
            jnp.where(used, indices, 0).reshape(tiles.shape),
            gain,
            2 * groups.offset - 1 - gain * low,
            jnp.float32(tiles - 1),
            jnp.cumprod(tiles[:, ::-1], 1)[:, ::-1] // tiles,
        )
        return LoweredSet(
            vocabulary,
            jax.vmap(vocabulary.measurement)(*compact((reading, parts), distinct)),
            jnp.arange(len(used)) < distinct.sum(),
            axes,
            groups.used.sum(1, dtype=jnp.int32),
            first + jnp.cumsum(groups.size) - groups.size,
        )


class Encoder(NamedTuple):
    """The feature sets of all lanes, in the form in which they run.

    A *cell* is one group, or one measurement, of one lane. The cells lie group after group, and
    are cut into *bands* that are long enough to vectorise however few the lanes are.
    """

    vocabulary: Vocabulary
    measurements: Measurement  # [bands, cells]
    axes: Axis  # [bands, axes, cells]; a measurement is a flat index of its cell
    first: Array  # int32[bands, cells], with −1 for padding
    depths: Array  # int32[bands]: the most axes that any cell of the band uses
    groups: Array  # int32[lanes]
    bands: Array  # how many are in use
    measurement_bands: Array

    @staticmethod
    def of(sets: LoweredSet) -> "Encoder":
        """Lay out a table with a set for each lane."""
        lanes = length(sets)

        def banded(table: Any) -> Any:
            rows = jax.tree.leaves(table)[0].shape[1]
            height = rows if in_lock_step() else min(rows, _height(lanes))

            def cut(array: Array) -> Array:
                array = resize(jnp.swapaxes(array, 0, 1), -(-rows // height) * height)
                return jnp.moveaxis(array.reshape(-1, height * lanes, *array.shape[2:]), 1, -1)

            return jax.tree.map(cut, table)

        cells = jnp.uint32(sets.axes.measurement * lanes + jnp.arange(lanes)[:, None, None])
        axes = sets.axes._replace(measurement=cells)
        axes, first, depths = banded((axes, sets.first, sets.depths))
        measurements, measured = banded((sets.measurements, sets.measured))
        return Encoder(
            sets.vocabulary,
            measurements,
            axes,
            jnp.where(depths > 0, first, -1),
            depths.max(1),
            (sets.depths > 0).sum(1, dtype=jnp.int32),
            (depths > 0).any(1).sum(dtype=jnp.int32),
            measured.any(1).sum(dtype=jnp.int32),
        )

    def spread(self, values: Array) -> Array:
        """Give each cell of a band of groups the value of its lane."""
        return jnp.tile(values, self.first.shape[1] // len(self.groups))

    def totals(self, values: Array) -> Array:
        """Add up the cells of a band for each lane."""
        return values.reshape(-1, len(self.groups)).sum(0)

    def scratch(self) -> tuple[Array, Array]:
        """Return scratch space for the measurements and for the tiles."""
        return jnp.zeros(self.measurements.reading.shape, jnp.float32), jnp.uint32(self.first)

    def encode(self, inputs: Sequence[Array], scratch: tuple[Array, Array]) -> tuple[Array, Array]:
        """Return the measurements and the active tiles, in the space of `scratch`.

        Each input has a value for each lane. Padding gets a tile past any pool.
        """
        measured, tiles = scratch
        inputs = [jnp.tile(each, measured.shape[1] // len(each)) for each in inputs]

        def measure(band: Array) -> tuple[Array, None]:
            measurement = take(self.measurements, band)
            if in_lock_step():  # A GPU looks landmarks up faster than it loads them.
                measurement = self.vocabulary.measurement(*measurement[:2])
            return self.vocabulary.read(inputs, measurement), None

        measured, _ = sum_rows(measure, self.measurement_bands, len(measured), measured)
        values = measured.ravel()

        def tile(band: Array) -> tuple[Array, None]:
            def along(k: Array) -> tuple[None, Array]:
                axis = take(self.axes, band, k)
                index = axis.gain * gather_flat(values, axis.measurement) + axis.bias
                index = jnp.where(index > 0, jnp.where(index < axis.last, index, axis.last), 0)
                return None, axis.stride * jnp.int32(index)

            _, within = sum_rows(along, take(self.depths, band), self.axes.last.shape[1])
            return jnp.uint32(take(self.first, band) + within), None

        return measured, sum_rows(tile, self.bands, len(tiles), tiles)[0]


def _height(lanes: int) -> int:
    """Return the fewest rows that make a long band of whole vectors."""
    rows = VECTOR // math.gcd(lanes, VECTOR)
    return rows * -(-MIN_CELLS // (rows * lanes))


def for_lanes(lowered: LoweredSet, lanes: int) -> Encoder:
    """Return the encoder with one set in every lane."""
    return Encoder.of(repeat_rows(lowered, lanes))


@jax.jit
def encode(features: FeatureSet, obs: Array) -> Array:
    """Return int32[groups]: each group's active tile, as a row of the weights; −1 for padding.

    >>> import envs_jax, numpy as np, tpgjax
    >>> features = tpgjax.parse_features("Scalar(angle), Scalar(spin)", envs_jax.CartPole())
    >>> tpgjax.encode(features, np.array([0, 0, 0.01, -1.9])).tolist()
    [5, 10]
    """
    encoder = for_lanes(LoweredSet.of(features, jnp.int32(0)), 1)
    _, tiles = encoder.encode(list(jnp.float32(obs)[:, None]), encoder.scratch())
    return jnp.int32(tiles.ravel()[: features.capacity])
