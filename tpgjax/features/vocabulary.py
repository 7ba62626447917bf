"""What features are built from: an environment's components, and some measures."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Components, InputError, Point
from tpgjax.backend.tables import gather_flat, pick
from tpgjax.features.measures import Measure

_LARGEST_EXPONENT = 48


class Reading(NamedTuple):
    """One of the numbers that a measure gives, with its bounds."""

    measure: Measure
    number: int
    low: float
    high: float


class Measurement(NamedTuple):
    """A reading of particular components."""

    reading: Array
    parts: list[Array]  # numbered within their kind
    landmarks: list[Point]  # where each part is, if it is a landmark


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Numbers the readings of the measures, and the components of each kind."""

    components: Components
    input_names: tuple[str, ...]
    measures: tuple[Measure, ...]

    def __post_init__(self) -> None:
        self.components.columns(self.input_names)
        Measure.check_names(self.measures)

    @property
    def zoom(self) -> float:
        """The factor on all coordinates: 1, unless squared distances would not fit float32."""
        field = self.components.field
        _, exponent = math.frexp(math.dist(field.low, field.high) if field else 1)
        return 2.0**-exponent if abs(exponent) > _LARGEST_EXPONENT else 1

    def _zoomed(self, x: Any, y: Any) -> Point:
        return Point(x, y) if self.zoom == 1 else Point(self.zoom * x, self.zoom * y)

    @functools.cached_property
    def readings(self) -> list[Reading]:
        field = self.components.field
        corners: Any = (field.low, field.high) if field else ((0, 0), (1, 1))
        readings = []
        for measure in self.measures:
            lows, highs = map(np.atleast_1d, measure.bounds(*(self._zoomed(*xy) for xy in corners)))
            for number, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
                if not -np.inf < low < high < np.inf:
                    raise InputError(
                        f"{measure.name}'s bounds must rise and be finite, unlike {low} to {high}"
                    )
                readings.append(Reading(measure, number, low, high))
        return readings

    @property
    def arity(self) -> int:
        """The most components that a measure takes."""
        return max(len(measure.takes) for measure in self.measures)

    def numbers(self, measure: Measure) -> list[int]:
        """Return the indices of a measure's readings."""
        if measure not in self.measures:
            raise InputError(f"list {measure.name} among the featurizers, even with weight 0")
        return [i for i, reading in enumerate(self.readings) if reading.measure == measure]

    def measurement(self, reading: Array, parts: Iterable[Array]) -> Measurement:
        """Look up the landmarks among the parts."""
        points = [(0, 0)] * len(self.components.points) + list(self.components.landmarks.values())
        xs, ys = jnp.float32(points or [(0, 0)]).T
        landmarks = [Point(gather_flat(xs, part), gather_flat(ys, part)) for part in parts]
        return Measurement(reading, list(parts), landmarks)

    def read(self, inputs: Sequence[Array], measurement: Measurement) -> Array:
        """Take a measurement in each lane. It may differ between the lanes, as the inputs do."""
        components, columns = self.components, self.components.columns(self.input_names)

        @functools.cache
        def component(kind: str, position: int) -> Any:
            part = measurement.parts[position]
            if kind == "point":
                moving = [[inputs[i] for i in columns[name]] for name in components.points]
                xs, ys = zip(*moving, measurement.landmarks[position], strict=True)
                return self._zoomed(pick(xs, part), pick(ys, part))
            bounds = {name: components.scalars.get(name, (0, 1)) for name in components.of(kind)}
            scaled = [(inputs[columns[n][0]] - a) * (1 / (b - a)) for n, (a, b) in bounds.items()]
            return pick(scaled, part)

        def value(measure: Measure, number: int) -> Array:
            result = measure.function(*map(component, measure.takes, range(self.arity)))
            numbers, bounded = jax.tree.leaves(result), len(self.numbers(measure))
            if len(numbers) != bounded:
                raise InputError(
                    f"{measure.name} gives {len(numbers)} numbers, and has bounds for {bounded}"
                )
            return jnp.float32(numbers[number])

        values = [value(each.measure, each.number) for each in self.readings]
        return jnp.broadcast_to(pick(values, measurement.reading), inputs[0].shape)
