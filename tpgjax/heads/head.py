"""The base class of heads. Its defaults serve any head whose leaves are arrays."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax.struct import PyTreeNode
from jax import Array, lax

from envs_jax import Discrete, InputError, Space
from tpgjax.backend.loops import in_lock_step
from tpgjax.backend.tables import gather, length, take, types_of
from tpgjax.graphs.breeding import LeafSpec
from tpgjax.graphs.graph import Graph, Learner
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, full_precision
from tpgjax.heads.records import read_tree, write_tree
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.expressions import Formulas, Input, Sum
from tpgjax.programs.instructions import clamp
from tpgjax.programs.program import Machine
from tpgjax.programs.scaling import scaled

_LEAVES_CHECKED = 4


class Readout(NamedTuple):
    """How a head's outputs come about, as expression trees. Every export is printed from this."""

    leaves: Sequence[Formulas] = ()  # for each learner, if the winner's leaf gives the outputs
    shared: Formulas | None = None  # or else the outputs wherever the walk ends
    noise: float | None = None  # if given, a real action is tanh(output) plus this much noise
    note: str = ""  # for the reader of a listing
    refusal: str = ""  # why the outputs have no formulas, and so no C


class Head(PyTreeNode, abc.ABC):
    """Turns the learner at which a walk ends into an action. A frozen dataclass, and a pytree.

    Each learner carries a *leaf*, which is any pytree of arrays, in `Learner.action_program`. A
    subclass needs a `name`, `make_leaf`, `mutate_leaf` and `apply`, and for exports a `formula`.
    Its fields are saved with a policy.

    >>> import jax, tpgjax
    >>> class Constant(tpgjax.Head):
    ...     name = "constant"
    ...     def make_leaf(self, key, spec):
    ...         return jax.random.normal(key, (spec.outputs,))
    ...     def mutate_leaf(self, key, leaf, spec):
    ...         return leaf + 0.1 * self.make_leaf(key, spec)
    ...     def apply(self, leaf, inputs):
    ...         return leaf
    """

    runs_programs: ClassVar[bool] = False  # Its leaves are programs, which may write to the memory.
    leaf_key: ClassVar[str | None] = "leaf"  # of a learner in a policy file, if it has a leaf there
    record_key: ClassVar[str] = "parameters"  # of the head's own record in that file

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What a policy file calls it. A class attribute will do."""

    # Breeding and acting

    def make_leaf(self, key: Array, spec: LeafSpec) -> Any:
        """Return a random leaf, or None for a head that has no leaves."""
        return None

    def mutate_leaf(self, key: Array, leaf: Any, spec: LeafSpec) -> Any:
        """Return the leaf for a mutated copy of a learner."""
        raise InputError(f"the head {type(self).__name__} needs a mutate_leaf(key, leaf, spec)")

    def apply(self, leaf: Any, inputs: Array) -> Array:
        """Return float32[outputs] for one observation's scaled float32[inputs]."""
        raise InputError(f"the head {type(self).__name__} needs a method apply(leaf, inputs)")

    def width(self, space: Space) -> int:
        """Return the number of outputs that make an action."""
        return actions.width(space)

    def min_registers(self, space: Space) -> int:
        """Return the number of registers that it needs."""
        return 1

    def check(self, machine: Machine, space: Space) -> None:
        """Raise an `InputError` that names the fix, unless it can act in that space."""
        spec, name = LeafSpec(machine, self.width(space)), type(self).__name__
        for (field, *_), value in jax.tree.leaves_with_path(self):
            if isinstance(value, str) or callable(value):
                raise InputError(
                    f"{name}{field} is no number, so drop its annotation, or make it a "
                    "flax.struct.field(pytree_node=False)"
                )
        if spec.outputs not in (
            usual := actions.width(space),
            2 if space == Discrete(2) else usual,
        ):
            raise InputError(f"{name}.width must be {usual} for these actions, not {spec.outputs}")
        if not jax.tree.leaves(leaf := self._leaf_shapes(spec)):
            raise InputError(f"the head {name} needs a make_leaf(key, spec) that returns arrays")
        mutant = jax.eval_shape(lambda leaf: self.mutate_leaf(jax.random.key(0), leaf, spec), leaf)
        if (actual := types_of(mutant)) != (expected := types_of(leaf)):
            raise InputError(f"{name}.mutate_leaf must return {expected}, not {actual}")
        inputs = jax.ShapeDtypeStruct((spec.inputs,), jnp.float32)
        outputs = jax.eval_shape(lambda *given: jnp.asarray(self.apply(*given)), leaf, inputs)
        if outputs.shape != (spec.outputs,):
            raise InputError(
                f"{name}.apply must return the shape {(spec.outputs,)}, not {outputs.shape}"
            )

    def actor(
        self, machine: Machine, graph: Graph, space: Space, capacity: int | None = None
    ) -> GraphActor:
        """Lower a graph, onto tapes of that many nodes or else long enough for any programs."""
        learners = jnp.arange(length(graph.learners), dtype=jnp.int32)
        lowered = LoweredGraph.of(machine, graph, learners, capacity)
        return _LeafActor(lowered, space, self, graph.learners.action_program)

    def _leaf_shapes(self, spec: LeafSpec) -> Any:
        try:  # The fields are traced, as they are in training.
            return jax.eval_shape(lambda head: head.make_leaf(jax.random.key(0), spec), self)
        except TypeError as error:
            error.add_note("A field that sets a shape needs flax.struct.field(pytree_node=False).")
            raise

    # Exports

    def formula(self, leaf: Any, inputs: np.ndarray) -> Any:
        """Return what `apply` does, for a leaf in NumPy and an array of expressions.

        Expressions take +, −, *, @ and / by a number, and `x.apply(instruction)` for the rest.
        """
        return None

    def readout(self, graph: Graph, actor: Any) -> Readout | None:
        """Explain the outputs, given a graph and its actor in NumPy. None: a leaf is the action."""
        inputs = np.array([Sum.of(Input(i)) for i in range(actor.inputs)])
        name, leaves = type(self).__name__, []
        for learner in range(graph.learner_count):
            leaf = jax.tree.map(lambda table, i=learner: table[i], graph.learners.action_program)
            try:
                outputs = self.formula(leaf, inputs)
            except TypeError as error:
                raise InputError(
                    f"{name}.formula takes only +, −, * and division by a number; for any other "
                    "function use x.apply(instruction)"
                ) from error
            if outputs is None:
                return Readout(
                    note=f"A {name} head computes the outputs from the winner's leaf.",
                    refusal=f"the head {name} has no C form; give it a formula(leaf, inputs)",
                )
            if np.shape(outputs) != (width := self.width(actor.space),):
                raise InputError(f"{name}.formula must return {width} outputs, as apply does")
            leaves.append(Formulas([Sum() + each for each in outputs]))
            if learner < _LEAVES_CHECKED:
                self._check_formula(leaf, leaves[-1].outputs, actor.inputs)
        return Readout(leaves)

    def _check_formula(self, leaf: Any, outputs: Sequence[Sum], inputs: int) -> None:
        """Listings and C would be wrong in silence, if `formula` and `apply` disagreed."""
        samples = np.random.default_rng(0).standard_normal((inputs, 16), np.float32)
        with full_precision():
            applied = jax.vmap(self.apply, (None, 1), 1)(*jax.device_put((leaf, samples)))
        expected = np.asarray(clamp(jnp.asarray(applied, jnp.float32)))
        actual = np.array([each.at(samples) for each in outputs])
        if not np.allclose(actual, expected, 1e-3, 1e-3 * np.median(abs(expected)) + 1e-6):
            raise InputError(f"{type(self).__name__}.formula does not compute what its apply does")

    # Policy files

    def write(self) -> Any:
        """Return the head's own record, which is left out if it is empty."""
        return write_tree(self)

    def read(self, record: Any, machine: Machine, graph: Graph, space: Space) -> Self:
        """Return the head that a record describes, or refuse one that could not act."""
        self.check(machine, space)
        like = jax.eval_shape(lambda: self)
        return jax.device_put(read_tree("the head's parameters", like, record or {}))

    def write_leaf(self, learner: Learner, assembler: Assembler, space: Space) -> Any:
        """Return the record of an atomic learner's leaf: whatever JSON holds, and arrays."""
        return write_tree(learner.action_program)

    def read_leaf(self, record: Any, assembler: Assembler, spec: LeafSpec) -> Any:
        """Return the leaf of a record, or raise an `InputError`."""
        return read_tree("its leaf", self._leaf_shapes(spec), record)

    # Pruning

    @property
    def reads_bids(self) -> bool:
        """Whether a bid can change the action without winning."""
        return False

    def reads_memory(self, actor: Any) -> Array | bool:
        """Tell, for each learner or for all, whether its action depends on the memory."""
        return False

    def pruned(self, graph: Graph, kept: np.ndarray) -> Self:
        """Return the head for a pruned graph, whose teams had the numbers `kept`."""
        return self


class _LeafActor(GraphActor):
    """Applies the winner's leaf to the scaled inputs."""

    head: Head
    leaves: Any  # [learners]

    def act(
        self, root: Array, carry: Any, bits: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        winners, carry = super().act(root, carry, bits, obs, active)
        inputs = clamp(scaled(obs, self.graph.tape.machine.scaling)).T

        def apply(leaf: Any, inputs: Array) -> Array:
            with full_precision():
                return jnp.asarray(self.head.apply(leaf, inputs), jnp.float32)

        if in_lock_step():
            outputs = jax.vmap(apply)(gather(self.leaves, winners), inputs)
        else:  # A batch of matrix products would not fit a CPU kernel.
            lanes = winners, inputs
            outputs = lax.map(lambda lane: apply(take(self.leaves, lane[0]), lane[1]), lanes)
        return actions.decode(self.space, list(clamp(outputs.T))), carry
