"""REINFORCE on the bids of a frozen TPG champion (thesis section 4.2)."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast, final

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax import InputError, setting
from envs_jax.settings import check_number, resolve
from tpgjax.algorithms.algorithm import MAX_SCORES, Info, jitted_if_on_host
from tpgjax.algorithms.budget import Costs
from tpgjax.algorithms.graph_settings import GraphSettings
from tpgjax.algorithms.tpg import TPG
from tpgjax.backend.devices import replicate, sharded_scan_rows
from tpgjax.backend.tables import take
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.evaluator import Lineup
from tpgjax.evaluation.host_reinforce import train_on_host
from tpgjax.graphs.layout import FEWEST_FEATURES, BidLayout
from tpgjax.heads import actions
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import Linear, NetworkActor, NetworkHead
from tpgjax.learning.reinforce import MAX_EXPERIENCE, Experience, Explored, Progress, Reinforce
from tpgjax.learning.returns import validation_score
from tpgjax.policies.policy import Policy, check_graph, check_inputs

NETWORKS: dict[str, Any] = {"linear": Linear}
OPTIMIZERS: dict[str, Any] = {"adam": optax.adam, "sgd": optax.sgd}


class Frozen(NamedTuple):
    """The policy that a head is trained on, with the order of its bids."""

    policy: Policy
    layout: BidLayout

    @staticmethod
    def of(policy: Policy) -> "Frozen":
        check_graph(policy, "serve as a base")
        if policy.head.runs_programs and policy.machine.memory:
            raise InputError(
                "a base cannot have both memory and action programs, which write to it"
            )
        graph = policy.graph.trimmed()
        graph = graph._replace(learners=graph.learners._replace(action_program=None))
        return Frozen(policy._replace(graph=graph, head=AtomicHead()), BidLayout.of(graph))


class ReinforceState(NamedTuple):
    """The heads of all restarts."""

    key: Array  # never advanced: each use folds in the round
    generation: Array  # the number of rounds so far
    params: Any  # [restarts]
    optimizer: Any  # [restarts]
    overflow: Array  # never set
    leader: Array  # the restart with the best mean in the last round


@final
class TPGReinforce(GraphSettings[ReinforceState]):
    """A network trained by REINFORCE on a TPG champion's bids. Actions are discrete, real or mixed.

    `init`, `step` and `champion` need that champion as `base`, and a step is one round of updates.
    Without a base, `train` first evolves one, on the discrete form of the task.
    """

    name = "tpg-reinforce"
    presets: ClassVar = {"paper": GraphSettings.presets["paper"] | {"rounds": 13}}
    continuous_presets: ClassVar = {"paper": {"rounds": 65}}
    task_defaults: ClassVar = GraphSettings.task_defaults | {
        "gymnasium": GraphSettings.task_defaults["gymnasium"]
        | {"restarts": 4, "rounds": 15, "updates": 4, "batch": 16}
    }
    explores = True
    length_name = "rounds"
    budget_shares: ClassVar = {
        ("roots", "episodes"): 0.125,
        ("finalists", "validation_episodes"): 0.05,
        ("restarts", "updates", "batch"): 0.05,
        ("restarts", "validation_episodes"): 0.05,
    }

    base: Policy | Frozen | None = None

    restarts: int = setting(
        10, "Heads trained; the best on validation is kept.", 1, 10**4, static=True
    )
    rounds: int = setting(40, "Rounds of updates that `train` runs.", 1, 10**7)
    updates: int = setting(6, "Updates of each head in a round.", 1, 10**5)
    batch: int = setting(64, "Episodes in an update.", 1, 1024, static=True)
    network: str | nn.Module | Callable[[int], nn.Module] = setting(
        "linear", "The head.", choices=NETWORKS
    )
    optimizer: str | optax.GradientTransformation = setting(
        "adam", "From optax.", choices=OPTIMIZERS
    )
    learning_rate: float = setting(0.6, "Step size of a named optimizer.", 0)
    spread: float = setting(30.0, "The last restart's steps are this many times smaller.", 1)
    gamma: float = setting(0.99, "Discount of the returns that weigh an action.", 0, 1)
    textbook: bool = setting(False, "Weigh an action by γ^t·G, with no baseline.")
    noise: float = setting(0.1, "Standard deviation of a real action, on the scale of ±1.", 1e-6)

    def __post_init__(self) -> None:
        super().__post_init__()
        actions.width(self.env.action_space)
        self._check_size("restarts", "validation_episodes", most=MAX_SCORES)
        if self.batch == 1 and not self.textbook:
            raise InputError("the baseline needs a batch of at least 2; for 1, set textbook = true")
        if self.base is not None and not isinstance(self.base, Frozen):
            vars(self)["base"] = Frozen.of(self.base)
        task = self.env.discrete() if self.base is None else self._base.policy.env
        if task is None:
            raise InputError(f"{self.env.name} has no discrete form to evolve on, so give a base")
        check_inputs(task.input_names, self.env)
        if self.start is not None and self.earlier_stage() is None:  # which checks it
            raise InputError("start seeds the evolution of a base, so give only one of the two")
        features = FEWEST_FEATURES if self.base is None else self._base.layout.features
        size = self.env.max_steps * self.batch * features
        check_number("max_steps × batch × features", size, int, 1, MAX_EXPERIENCE)

    @property
    def measures_inputs(self) -> bool:
        return False  # The base has its own scaling.

    @property
    def costs(self) -> Costs:
        restarts = self.restarts
        return Costs(restarts * self.updates * self.batch, restarts * self.validation_episodes)

    @property
    def on_host(self) -> bool:
        return self.env.on_host

    def open(self) -> contextlib.AbstractContextManager[Any]:
        return evaluator_for(self.env).open(self.env)

    def earlier_stage(self) -> TPG | None:
        if self.base is not None or (task := self.env.discrete()) is None:
            return None
        halves = {"steps": -(-self.steps // 2), "seconds": self.seconds / 2}
        return self._stage(TPG, task).replace(**halves)

    def after(self, policy: Any) -> "TPGReinforce":
        return self.replace(base=policy, start=None)

    def init(self, key: Array) -> ReinforceState:
        # Evolution has used the first keys of this seed.
        first_key, key = jax.random.split(jax.random.fold_in(key, 2))
        features = jnp.zeros(self._base.layout.features, jnp.float32)
        shape = jax.eval_shape(self._module.init_with_output, key, features)[0].shape
        if shape != (wanted := (actions.width(self.env.action_space),)):
            raise InputError(f"the network must return an array of shape {wanted}, not {shape}")
        keys = jax.random.split(first_key, self.restarts)
        params = jax.vmap(self._module.init, (0, None))(keys, features)
        optimizer = jax.vmap(self._optimizer.init)(params)
        zero = jnp.int32(0)
        return replicate(ReinforceState(key, zero, params, optimizer, jnp.bool_(False), zero))

    def step(self, state: ReinforceState) -> tuple[ReinforceState, Info]:
        if self.on_host:
            return self._tell(state, self._train_on_host(state))
        # As constants, the settings and physics would round differently from traced ones.
        self = lax.optimization_barrier(self)
        reinforce = self._reinforce(take(state.params, 0))

        def train_one(buffer: Experience, restart: Array) -> tuple[Experience, Progress]:
            key, start = self._start(state, restart)
            return reinforce.train(key, self.updates, buffer, start, self._scale(restart))

        buffer, restarts = reinforce.buffer(), jnp.int32(self.restarts)
        return self._tell(state, sharded_scan_rows(train_one, buffer, restarts, self.restarts))

    def _train_on_host(self, state: ReinforceState) -> Progress:
        keys, starts = zip(*(self._start(state, i) for i in range(self.restarts)), strict=True)
        updates = 0 if state.overflow else self.updates
        heads = train_on_host(
            self._reinforce(starts[0].params), keys, updates, starts, self._update
        )
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *heads)

    def _reinforce(self, params: Any) -> Reinforce:
        rules = self._optimizer, self.batch, self.gamma, self.textbook
        return Reinforce(self.env, self._actor(params), self._base.policy.root, *rules)

    @jitted_if_on_host
    def _start(self, state: ReinforceState, restart: Any) -> tuple[Array, Progress]:
        """Return the key of a restart's episodes in this round, and its head."""
        key = jax.random.fold_in(_keys(state)[0], restart)
        return key, Progress(*take((state.params, state.optimizer), restart))

    def _scale(self, restart: Any) -> Array:
        """The step that suits depends on the size of the bids, so the restarts try a range."""
        return jnp.float32(self.spread) ** -(jnp.float32(restart) / max(self.restarts - 1, 1))

    @jitted_if_on_host
    def _update(self, restart: int, before: Progress, played: Explored) -> Progress:
        return self._reinforce(before.params).update(before, played, self._scale(restart))

    @jitted_if_on_host
    def _tell(self, state: ReinforceState, heads: Progress) -> tuple[ReinforceState, Info]:
        params, optimizer, totals, steps = heads
        state = state._replace(generation=state.generation + 1, params=params, optimizer=optimizer)
        means = totals / jnp.float32(self.updates)
        state = state._replace(leader=jnp.int32(means.argmax()))
        return state, Info.of(means, None, self._base.policy.graph, jnp.sum(steps))

    def champion(self, state: ReinforceState) -> Policy:
        """Return the base with the head that has the best mean on fresh episodes."""
        return self.final_policy(state)[0]

    def leader(self, state: ReinforceState) -> Policy:
        return self._policy(take(state.params, state.leader))

    def final_policy(self, state: ReinforceState) -> tuple[Policy, ArrayLike]:
        key, play = _keys(state)[1], evaluator_for(self.env)

        def validate(params: Any) -> tuple[Array, Array]:
            lineup = Lineup(self._actor(params), self._base.policy.root[None], jnp.int32(1), key)
            played = play(self.env, lineup, self.validation_episodes)
            return validation_score(played.scores[0]), jnp.float32(played.env_steps)

        if self.on_host:
            heads = (take(state.params, i) for i in range(self.restarts))
            scores, steps = jnp.float32([*map(validate, heads)]).T
        else:
            scores, steps = lax.map(validate, state.params)
        return self._policy(take(state.params, scores.argmax())), steps.sum()

    @jitted_if_on_host
    def _actor(self, params: Any) -> NetworkActor:
        return cast(NetworkActor, self._policy(params).actor())

    @property
    def _base(self) -> Frozen:
        if not isinstance(self.base, Frozen):
            raise InputError(
                "tpg-reinforce needs base=policy here; only `train` evolves one for you"
            )
        return self.base

    @property
    def _module(self) -> nn.Module:
        network = resolve(self.network, NETWORKS)
        if isinstance(network, nn.Module):
            return network
        return network(actions.width(self.env.action_space))

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        optimizer = resolve(self.optimizer, OPTIMIZERS)
        minimizer = optimizer(self.learning_rate) if callable(optimizer) else optimizer
        return optax.chain(optax.scale(-1.0), minimizer)

    def _policy(self, params: Any) -> Policy:
        head = NetworkHead(self._module, params, self.noise, self._base.layout)
        return self._base.policy._replace(env=self.env, head=head)


def _keys(state: ReinforceState) -> Array:
    """Return the keys of a round's episodes, and of a play-off after it."""
    return jax.random.split(jax.random.fold_in(state.key, state.generation))
