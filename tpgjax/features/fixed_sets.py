"""Feature sets that do not evolve: the paper's hand-coded ones, and a table (section 4)."""

import itertools
from collections.abc import Sequence

from envs_jax import Components
from tpgjax.features.groups import MAX_GROUPS, FeatureSet
from tpgjax.features.measures import FLAG, POINT_X, POINT_Y, SCALAR
from tpgjax.features.notation import Leaf, assemble

_MAX_CROSSED = 8
_MEASUREMENTS = {
    "knight-joust": """
        Dist(player-opponent) Angle(player-opponent-upperright) Angle(player-opponent-upperleft)
    """,
    "keepaway": """
        Dist(keeper1-center) Dist(keeper2-center) Dist(keeper3-center)
        Dist(taker1-center) Dist(taker2-center)
        Dist(keeper1-keeper2) Dist(keeper1-keeper3) Dist(keeper1-taker1) Dist(keeper1-taker2)
        Min-Dist(keeper2-taker1-taker2) Min-Dist(keeper3-taker1-taker2)
        Min-Angle(keeper1-keeper2-taker1-taker2) Min-Angle(keeper1-keeper3-taker1-taker2)
    """,
    "mini-soccer": """
        Dist(player-opponent) Dist(player-rightgoalcenter) Dist(player-leftgoalcenter)
        Dist(opponent-rightgoalcenter) Dist(opponent-leftgoalcenter)
        Angle(player-opponent-rightgoaltop) Angle(player-opponent-leftgoalbottom)
    """,
}


def hand_coded(task: str, components: Components) -> list[str]:
    """Return the flags, and ten tilings of each of the paper's measurements.

    In another environment, the measurements are its points and scalars, and a few scalars are
    crossed in pairs too.
    """
    groups = [f"Flag({name})" for name in components.flags]
    if task in _MEASUREMENTS:
        return groups + [f"{each} x10" for each in _MEASUREMENTS[task].split()]
    points = [f"Point-XY({name}) x10" for name in components.points]
    spare = MAX_GROUPS - len(groups) - 10 * len(points)
    return groups + points + of_scalars(list(components.scalars), spare)


def of_scalars(names: Sequence[str], max_groups: int = MAX_GROUPS) -> list[str]:
    """Return up to ten tilings of each scalar and, if they are few, four of each pair."""
    tilings = max(1, min(10, max_groups // max(len(names), 1)))
    scalars = [f"Scalar({name})" for name in names]
    pairs = itertools.combinations(scalars if len(scalars) <= _MAX_CROSSED else (), 2)
    singles = [f"{each} x{tilings}" for each in scalars]
    return singles + [f"Interaction({first} * {second}) x4" for first, second in pairs]


def tabular(components: Components, input_names: Sequence[str]) -> FeatureSet:
    """Return one group: a tile for each whole-numbered position, flag and tenth of a scalar."""
    group = [Leaf(FLAG, (name,), 0.5, 2) for name in components.flags]
    group += [Leaf(SCALAR, (name,), 0.5, SCALAR.tiles) for name in components.scalars]
    if field := components.field:
        sides = list(zip((POINT_X, POINT_Y), field.low, field.high, strict=True))
        for name in components.points:
            group += [Leaf(axis, (name,), 0.5, max(2, round(b - a) + 1)) for axis, a, b in sides]
    return assemble([group], components, input_names)
