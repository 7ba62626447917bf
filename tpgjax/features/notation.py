"""Feature sets as text, in the paper's notation: `Flag(has-ball), Dist(player-opponent)[0.6]`.

The brackets hold the offset, and the number of tiles if that is not the usual one: `[0.5, 25]`.
In text that is read, the offset may be left out for 0.5, and `x10` after a group stands for ten
tilings of it with evenly spaced offsets.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from envs_jax import Components, Environment, InputError
from envs_jax.settings import check_number, look_up
from tpgjax.features.groups import MAX_GROUPS, FeatureSet, Group
from tpgjax.features.measures import MAX_WEIGHTS, MEASURES, Measure
from tpgjax.features.vocabulary import Vocabulary

_MAX_GROUP_TEXT = 2000  # characters
_LEAF = re.compile(r"([\w-]+)\(([\w.-]+)\)(?:\[([^],]+)(?:,(\d{1,9}))?\])?")
_GROUP = re.compile(r"(?:Interaction\((.+)\)|(.+?))(?:x(\d{1,9}))?")
_BETWEEN_GROUPS = re.compile(r",(?!\s*\d+\s*\])")


class Leaf(NamedTuple):
    """One tiled measurement. A group is the product of its leaves."""

    measure: Measure
    parts: tuple[str, ...]
    offset: float
    tiles: int

    def shifted(self, offset: float) -> "Leaf":
        return self._replace(offset=offset) if self.measure.shifts else self

    def text(self, exact: bool) -> str:
        offset = str(np.float32(self.offset)) if exact else f"{self.offset:.1f}"
        tiles = f", {self.tiles}" * (self.tiles != self.measure.tiles)
        brackets = f"[{offset}{tiles}]" * (self.measure.shifts or bool(tiles))
        return f"{self.measure.name}({'-'.join(self.parts)}){brackets}"


def leaves(features: FeatureSet) -> list[list[Leaf]]:
    """Return the leaves of each group of one set."""
    vocabulary, groups, count = jax.device_get(features)

    def of_group(i: int) -> Iterator[Leaf]:
        for reading, parts, offset, tiles in zip(*(array[i] for array in groups), strict=True):
            measure, number, *_ = vocabulary.readings[reading]
            if tiles and number == 0:
                kinds = map(vocabulary.components.of, measure.takes)
                names = tuple(kind[part] for kind, part in zip(kinds, parts, strict=False))
                yield Leaf(measure, names, float(offset), int(tiles))

    return [list(of_group(i)) for i in range(count)]


def notation(features: FeatureSet, exact: bool = False) -> list[str]:
    """Return each group as text, with its offset to one decimal or `exact`.

    >>> import envs_jax, tpgjax
    >>> tpgjax.notation(tpgjax.parse_features("Scalar(spin) x2", envs_jax.CartPole()), exact=True)
    ['Scalar(spin)[0.25]', 'Scalar(spin)[0.75]']
    """
    groups = [[leaf.text(exact) for leaf in group] for group in leaves(features)]
    return [each[0] if len(each) == 1 else f"Interaction({' * '.join(each)})" for each in groups]


def parse_features(
    text: str | Sequence[str], env: Environment, measures: Sequence[Measure] = ()
) -> FeatureSet:
    """Read groups that are listed, or joined by commas. Pass in any measures of your own.

    >>> import envs_jax, tpgjax
    >>> tpgjax.parse_features("Point-XY(player), Point-X(opponent)", envs_jax.KnightJoust()).count
    np.int32(2)
    """
    return assemble(parse(text, env.components, measures), env.components, env.input_names)


def parse(
    text: str | Sequence[str], components: Components, measures: Sequence[Measure]
) -> list[list[Leaf]]:
    """Return the leaves of each group in a text."""
    texts = _BETWEEN_GROUPS.split(text.strip().rstrip(",")) if isinstance(text, str) else text
    if not isinstance(texts, Sequence) or not all(isinstance(each, str) for each in texts):
        raise InputError(f"features are text like 'Dist(a-b)[0.5]', not {text!r:.100}")
    known = MEASURES | {measure.name: measure for measure in measures}
    groups: list[list[Leaf]] = []
    for each in texts:
        groups += _parse_group(each, components, known)
        check_number("the number of groups", len(groups), int, 1, MAX_GROUPS)
    return groups


def _parse_group(text: str, components: Components, known: dict[str, Measure]) -> list[list[Leaf]]:
    malformed = InputError(f"{text.strip()!r:.100} is not a feature like 'Dist(a-b)[0.5]'")
    if len(text) > _MAX_GROUP_TEXT or not (match := _GROUP.fullmatch("".join(text.split()))):
        raise malformed
    group = []
    for each in (match[1] or match[2]).split("*"):
        if not (leaf := _LEAF.fullmatch(each)):
            raise malformed
        measure = look_up("measure", leaf[1], known)
        try:
            offset = float(leaf[3] or 0.5)
        except ValueError:
            raise malformed from None
        offset = check_number("an offset", offset, float, 0, 1) if measure.shifts else 0.5
        tiles = check_number("tiles", int(leaf[4] or measure.tiles), int, 2, MAX_WEIGHTS)
        group.append(Leaf(measure, _parse_parts(leaf[2], measure, components), offset, tiles))
    if match[3] is None:
        return [group]
    tilings = check_number("the number of tilings", int(match[3]), int, 1, MAX_GROUPS)
    return [[leaf.shifted((i + 0.5) / tilings) for leaf in group] for i in range(tilings)]


def _parse_parts(text: str, measure: Measure, components: Components) -> tuple[str, ...]:
    # A name may hold hyphens too, so match the known ones.
    choices = ["|".join(map(re.escape, components.of(kind))) or "(?!)" for kind in measure.takes]
    if match := re.fullmatch("-".join(f"({each})" for each in choices), text):
        return match.groups()
    there = (f"{kind}s: {', '.join(components.of(kind)) or 'none'}" for kind in set(measure.takes))
    raise InputError(
        f"{measure.name} takes {'-'.join(measure.takes)}, not {text!r:.100} "
        f"({'; '.join(sorted(there)):.300})"
    )


def assemble(
    groups: Sequence[Sequence[Leaf]],
    components: Components,
    input_names: Sequence[str],
    measures: Sequence[Measure] = (),
    capacity: tuple[int, int] = (1, 1),
) -> FeatureSet:
    """Return the set of these leaves, as NumPy arrays.

    Args:
        measures: Are put in its vocabulary, beside those that it uses.
        capacity: The fewest groups and axes that its arrays hold.
    """
    check_number("the number of groups", len(groups), int, 1, MAX_GROUPS)
    known = {*measures, *(leaf.measure for group in groups for leaf in group)}
    ordered = tuple(sorted(known, key=lambda measure: measure.name))
    vocabulary = Vocabulary(components, tuple(input_names), ordered)
    axes = [[(i, leaf) for leaf in g for i in vocabulary.numbers(leaf.measure)] for g in groups]
    if sum(math.prod(leaf.tiles for _, leaf in group) for group in axes) > MAX_WEIGHTS:
        raise InputError(f"these features have more tiles than the limit of {MAX_WEIGHTS:,}")
    shape = max(len(groups), capacity[0]), max(*map(len, axes), capacity[1])
    reading, tiles = np.zeros((2, *shape), np.int32)
    parts, offset = np.zeros((*shape, vocabulary.arity), np.int32), np.zeros(shape, np.float32)
    for i, group in enumerate(axes):
        for k, (number, leaf) in enumerate(group):
            reading[i, k], offset[i, k], tiles[i, k] = number, leaf.offset, leaf.tiles
            for j, (kind, name) in enumerate(zip(leaf.measure.takes, leaf.parts, strict=True)):
                parts[i, k, j] = components.of(kind).index(name)
    table = Group(reading, parts, offset, tiles)  # type: ignore[arg-type]
    return FeatureSet(vocabulary, table, np.int32(len(groups)))  # type: ignore[arg-type]
