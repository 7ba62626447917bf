"""The walk of a graph, and the action that its head makes of it, in C."""

from envs_jax import InputError
from tpgjax.export.c_programs import Programs
from tpgjax.export.c_unit import Decision, Unit, linear, number, switch
from tpgjax.export.trees import GraphTrees
from tpgjax.heads.actions import Part, Real, Sign, split
from tpgjax.policies.policy import Policy


def graph_decision(unit: Unit, policy: Policy) -> Decision:
    """Write a graph with its head."""
    trees, space = GraphTrees.of(policy), policy.env.action_space
    if (readout := trees.readout) and readout.refusal:
        raise InputError(readout.refusal)
    programs, lines, features = Programs(unit, trees.machine), [], {}
    if trees.layout:
        count, features = trees.layout.features, {"features": "float *features"}
        lines.append(f"float features[{count}] = {{0}}; // the bids of the teams that are visited")
    walk = _walk(programs, trees, features)
    if readout is None:
        return Decision(programs.prologue, [[walk]])
    width = policy.head.width(space)
    lines.append(f"float y[{width}];")
    if readout.shared:
        name = programs.define_outputs("readout", readout.shared, *features.values())
        lines += [f"{walk};", f"{programs.call(name, *features, 'y')};"]
    else:
        cases = {}
        for leaf in sorted({~edge for edges in trees.edges for edge in edges if edge < 0}):
            name = programs.define_outputs(f"action_{leaf}", readout.leaves[leaf])
            cases[leaf] = f"{programs.call(name, 'y')}; break;"
        lines += switch(walk, cases)
    parts = [_decoded(part, readout.noise) for part in split(space, range(width))]
    return Decision(programs.prologue + lines, parts)


def _walk(programs: Programs, trees: GraphTrees, features: dict[str, str]) -> str:
    """Define a function for each team, which returns the leaf at which the walk ends.

    Returns the root's call. With a layout, each also takes the `features` in which it records bids.
    """
    unit, (machine, bids, teams, edges, layout, _) = programs.unit, trees
    for i, program in enumerate(bids):
        programs.define_bid(f"bid_{i}", program)
    parameters, first = [*programs.parameters.values(), *features.values()], 0
    for team, members in enumerate(teams):
        array = f"*bids = features + {layout.offsets[team]}" if layout else f"bids[{len(members)}]"
        body, cases = [f"float {array};"], {}
        for i, (learner, edge) in enumerate(zip(members, edges[team], strict=True)):
            registers = [f"state->registers[{first + i}]"] * machine.lasting_registers
            body.append(f"bids[{i}] = {programs.call(f'bid_{learner}', *registers)};")
            cases[i] = f"return {~edge if edge < 0 else programs.call(f'team_{edge}', *features)};"
        body += switch(f"largest(bids, {len(members)})", cases)
        unit.function("int", f"team_{team}", parameters, body)
        first += len(members)
    if machine.lasting_registers:
        shape = f"[{first}][{machine.registers}]"
        unit.fields.append(f"float registers{shape}; // of each learner of each team")
    return programs.call(f"team_{len(teams) - 1}", *features)


def _decoded(part: Part, noise: float | None) -> list[str]:
    """`actions.decode` for one part, whose outputs are places in `y`."""

    def real(i: int, low: float, high: float) -> str:
        draw = f" + {number(noise)} * normal(bits, {i})" if noise else ""
        output = f"y[{i}]" if noise is None else f"(tanhf(y[{i}]){draw})"
        scaled = linear([((high - low) / 2, output)], (low + high) / 2)
        return f"clip({scaled}, {number(low)}, {number(high)})"

    if isinstance(part, Real):
        return list(map(real, *part))
    first, count = part.outputs[0], len(part.outputs)
    return [f"(y[{first}] > 0)" if isinstance(part, Sign) else f"largest(y + {first}, {count})"]
