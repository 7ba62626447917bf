"""The settings of feature discovery."""

from collections.abc import Mapping
from typing import Any, ClassVar

from envs_jax import Components, InputError, setting
from tpgjax.algorithms.algorithm import InfoT, StateT
from tpgjax.algorithms.budget import Costs
from tpgjax.algorithms.sarsa_settings import SarsaSettings
from tpgjax.features import evolution
from tpgjax.features.featurizers import FeaturizerWeights, read_featurizers
from tpgjax.features.groups import AXES
from tpgjax.features.measures import SCALAR, Measure
from tpgjax.features.notation import leaves
from tpgjax.features.programs import with_programs
from tpgjax.features.vocabulary import Vocabulary
from tpgjax.selection import SELECTIONS
from tpgjax.selection.selection import Ranking, Selection


class DiscoverySettings(SarsaSettings[StateT, InfoT]):
    """An algorithm that evolves the features of Sarsa agents."""

    task_defaults: ClassVar = {
        "moving points": {
            "generations": 30,
            "episodes": 1000,
            "alpha": 0.3,
            "trace_decay": 0.5,
            "epsilon": 0.15,
            "featurizers": "crossing",
            "credit": 1.5,
            "alpha_decay": 0.95,
            "epsilon_decay": 0.88,
            "validation_episodes": 2000,
        },
        "gymnasium": {
            "generations": 45,
            "agents": 32,
            "episodes": 25,
            "alpha": 0.5,
            "trace_decay": 0.85,
            "epsilon": 0.03,
            "featurizers": "crossing",
            "survival": 0.5,
            "credit": 1.5,
            "alpha_decay": 0.96,
            "epsilon_decay": 0.9,
            "validation_episodes": 100,
        },
    }
    budget_shares: ClassVar = SarsaSettings.budget_shares | {("validation_episodes",): 0.01}

    agents: int = SarsaSettings.with_default("agents", 100)
    featurizers: str | Mapping[Any, float] = setting(
        "paper", "Or `crossing`, or such as `Dist: 2, Retile: 1`."
    )
    survival: float = setting(0.15, "Share of the agents that survive and breed.", 0, 1)
    selection: str | Ranking | Selection = setting(
        "truncation", "How agents are ranked.", choices=SELECTIONS
    )
    sharpness: float = setting(2.0, "The best survivor breeds e^τ times as often as the worst.", 0)
    cost_discount: float = setting(1.0, "η: below 1, costly feature sets rank lower.", 1e-3, 1)
    new_weights: str | evolution.NewWeights = setting(
        "zero", "How a child's new group starts.", choices=evolution.NEW_WEIGHTS
    )
    optimism: float = setting(0.5, "For `optimistic`, the share c of the optimistic value.", 0, 1)
    darwinian: bool = setting(False, "Every agent starts each generation without what it learned.")
    online: bool = setting(False, "Half of the episodes go mostly to the agents that lead.")
    credit: float = setting(0.0, "How strongly past success steers the featurizers.", 0, 10)
    programs: int = setting(
        0, "Evolved linear programs that `Scalar` may tile.", 0, 256, static=True
    )
    drop_group: float = setting(0.0, "How often a child's new group replaces an old one.", 0, 1)
    alpha_decay: float = setting(1.0, "α is multiplied by this after each generation.", 0, 1)
    epsilon_decay: float = setting(1.0, "ε is multiplied by this after each generation.", 0, 1)
    validation_episodes: int = setting(
        200, "Fresh episodes on which the champions are compared.", 1, 10**5, static=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_size("agents", "actions", most=10**5)

    def _check_components(self, components: Components) -> None:
        vocabulary = self._vocabulary(components)
        vocabulary.readings  # noqa: B018  # checks the featurizers
        if self.programs and SCALAR not in vocabulary.measures:
            raise InputError("programs are tiled by the featurizer Scalar, so list it")
        if self.start and self._has_start:
            for group in leaves(self.start.features):
                # This refuses a measure that is no featurizer.
                if sum(len(vocabulary.numbers(leaf.measure)) for leaf in group) > AXES:
                    raise InputError(f"a group of the start has over {AXES} axes; try sarsa")

    @property
    def costs(self) -> Costs:
        # Online, each agent's quota is rounded.
        return Costs(self.agents * (self.episodes + self.online) + self.validation_episodes)

    @property
    def program_names(self) -> tuple[str, ...]:
        return tuple(f"program{i}" for i in range(self.programs))

    @property
    def featurizer_weights(self) -> FeaturizerWeights:
        return read_featurizers(self.featurizers, self.vocabulary.components)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary(self.components)

    def _vocabulary(self, components: Components) -> Vocabulary:
        components = with_programs(components, self.program_names)
        featurizers = read_featurizers(self.featurizers, components)
        measures = dict.fromkeys(each for each, _ in featurizers if isinstance(each, Measure))
        names = *self.env.input_names, *self.program_names
        return Vocabulary(components, names, tuple(measures))
