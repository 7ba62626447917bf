"""A feature agent in C: its measurements, its tiles, and the greedy choice."""

import string

import numpy as np

from envs_jax import InputError
from tpgjax.export.c_programs import Programs
from tpgjax.export.c_unit import Decision, Unit, identifiers, linear, number, quoted
from tpgjax.export.trees import lowered
from tpgjax.features.encoding import Axis, LoweredSet
from tpgjax.features.notation import notation
from tpgjax.features.programs import LoweredPrograms
from tpgjax.features.vocabulary import Vocabulary
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.programs.expressions import from_tape


def feature_decision(unit: Unit, policy: FeaturePolicy) -> Decision:
    """Write a feature agent."""
    actor, features, actions = lowered(policy), policy.features, policy.weights.shape[1]
    table = unit.table("weights", np.asarray(policy.weights)[: sum(features.group_sizes())])
    lines, bids = _bids(unit, actor.programs) if actor.programs else ([], [])
    tiling, inputs = actor.tiling, [*(f"inputs[{place}]" for place in unit.inputs), *bids]
    lines += [*_measurements(unit, tiling, inputs), f"float values[{actions}] = {{0}};"]
    for group, text in enumerate(notation(features, exact=True)):
        axes = list(map(Axis._make, zip(*(each[group] for each in tiling.axes), strict=True)))
        places = [str(tiling.first[group]), *map(_place, axes[: tiling.depths[group]])]
        row = (" + " if len(places) == 2 else "\n    + ").join(places)
        lines += [f"// {quoted(text)}", f"accumulate(values, {actions}, {table}[{row}]);"]
    return Decision(lines, [[f"any_largest(values, {actions}, bits)"]])


def _place(axis: Axis) -> str:
    numbers = ", ".join(map(number, (axis.gain, axis.bias, axis.last)))
    return f"{axis.stride} * " * int(axis.stride > 1) + f"tile(m{axis.measurement}, {numbers})"


def _bids(unit: Unit, pool: LoweredPrograms) -> tuple[list[str], list[str]]:
    """Define the programs. Returns the lines that must come first, and each one's scaled bid."""
    programs, bids = Programs(unit, pool.tape.machine), []
    for i, program in enumerate(from_tape(pool.tape, len(pool.scaling))):
        (gain, bias), name = pool.scaling[i], programs.define_bid(f"bid_{i}", program)
        bids.append(f"({linear([(gain, programs.call(name))], bias)})")
    return programs.prologue, bids


def _measurements(unit: Unit, tiling: LoweredSet, inputs: list[str]) -> list[str]:
    """Declare m0, m1...: each measurement once, for all its tilings."""
    vocabulary, (readings, parts, _) = tiling.vocabulary, tiling.measurements
    lines, components = _components(vocabulary, inputs)
    for i in range(tiling.measured.sum()):
        kinds = vocabulary.readings[readings[i]].measure.takes
        names = [vocabulary.components.of(kind)[parts[k][i]] for k, kind in enumerate(kinds)]
        function = _define_reading(unit, vocabulary, int(readings[i]))
        lines.append(f"const float m{i} = {function}({', '.join(components[n] for n in names)});")
    return lines


def _components(vocabulary: Vocabulary, inputs: list[str]) -> tuple[list[str], dict[str, str]]:
    """Declare each component as a measure gets it. Returns the lines, and the names in C."""
    components, lines = vocabulary.components, []
    columns = components.columns(vocabulary.input_names)
    names = dict(zip(components.names, identifiers(components.names, "_part"), strict=True))
    for component, name in names.items():
        values = [inputs[column] for column in columns.get(component, ())]
        values = values or list(map(number, components.landmarks[component]))
        if len(values) == 2:
            values = [linear([(vocabulary.zoom, value)]) for value in values]
            lines.append(f"const point {name} = {{{', '.join(values)}}};")
        else:
            low, high = components.scalars.get(component, (0, 1))
            above = f"({linear([(1, values[0])], -low)})" if low else values[0]
            lines.append(f"const float {name} = {linear([(1 / (high - low), above)])};")
    return lines, names


def _define_reading(unit: Unit, vocabulary: Vocabulary, reading: int) -> str:
    measure, place, *_ = vocabulary.readings[reading]
    forms = (measure.c,) if isinstance(measure.c, str) else measure.c
    if not measure.c:
        raise InputError(f"the measure {measure.name} has no C form; give it one, as in c='a.x'")
    if len(forms) != (numbers := len(vocabulary.numbers(measure))):
        raise InputError(f"{measure.name} has bounds for {numbers} numbers, and {len(forms)} in C")
    kinds = ["point" if kind == "point" else "float" for kind in measure.takes]
    parameters = [f"{kind} {name}" for kind, name in zip(kinds, string.ascii_letters, strict=False)]
    name = identifiers((each.measure.name for each in vocabulary.readings), "_of")[reading]
    return unit.function("inline float", name, parameters, [f"return {forms[place]};"])
