"""The layout of a policy file, and its limits."""

import collections
import functools
import json
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from envs_jax import Box, Discrete, Mixed, Space
from envs_jax.environment import MAX_INPUTS
from envs_jax.settings import InputError, check_number
from tpgjax.features.groups import MAX_GROUPS
from tpgjax.files.access import List, check_version, parse_object
from tpgjax.graphs.graph import MAX_TEAM_SIZE
from tpgjax.heads.records import Record
from tpgjax.programs.program import MAX_PROGRAM_LENGTH

Pair = Annotated[List[float], Field(min_length=2, max_length=2)]  # a gain and a bias
FORMAT, VERSION = "tpgjax-policy", 1
NOT_FINITE = "$float"  # the key of a setting such as {"$float": "inf"}, since JSON has no inf
PLAIN = "plain"  # the spaces of a library's environment, if they need no conversion
MAX_MEGABYTES = 64
MAX_LEARNERS = 2**15
MAX_TEAMS = 2**15
MAX_LINES, MAX_LASTING = 2**21, 2**20  # padding included, which takes no space in the file


def to_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=shortest)


def shortest(numbers: Any) -> Any:
    """Write an array as lists, and the float32 nearest to 9.8 as 9.8."""
    array = np.asarray(numbers)
    return array.astype(str).astype(float).tolist() if array.dtype.kind == "f" else array.tolist()


class BoxRecord(Record):
    low: List[float]
    high: List[float]


def describe_space(space: Space) -> Any:
    if isinstance(space, Mixed):
        return [describe_space(part) for part in space.parts]
    return space.n if isinstance(space, Discrete) else {"low": space.low, "high": space.high}


def read_space(record: Any) -> Any:
    if isinstance(record, list):
        return Mixed(tuple(map(read_space, record)))
    if isinstance(record, BoxRecord):
        return Box(tuple(record.low), tuple(record.high))
    return Discrete(record)


class EnvironmentRecord(Record):
    name: str
    own: bool = False  # a user's own code, whatever its name
    inputs: List[str] = Field(min_length=1, max_length=MAX_INPUTS)
    actions: int | BoxRecord | List[int | BoxRecord]
    action_names: List[str] = Field([], max_length=MAX_INPUTS)
    labels: List[int | float | str] = Field([], max_length=MAX_INPUTS)  # of a user's own in JAX
    spaces: Literal["plain"] | dict[str, Any] | None = None  # as `Spaces.described` gives them
    settings: dict[str, Any] = Field({})

    @pydantic.field_validator("settings")
    @classmethod
    def _read_infinities(cls, settings: dict[str, Any]) -> dict[str, Any]:
        def read(entry: dict[str, Any]) -> Any:
            return float(str(entry[NOT_FINITE])) if entry.keys() == {NOT_FINITE} else entry

        return {k: json.loads(json.dumps(v), object_hook=read) for k, v in settings.items()}

    @pydantic.model_validator(mode="after")
    def _check_names(self) -> Self:
        ((name, count),) = collections.Counter(self.inputs).most_common(1)
        if count > 1:
            raise InputError(f"the input {name!r:.100} appears twice")
        # JSON can hold half of a character, which could not be printed.
        json.dumps(
            [self.name, self.inputs, self.action_names, self.labels, self.settings],
            ensure_ascii=False,
        ).encode()
        return self


class LearnerRecord(Record):
    """Beside its program, a learner has a `team`, or else its head's `leaf_key`."""

    action: int | None = None
    team: int | None = None
    program: List[str] = Field(max_length=MAX_PROGRAM_LENGTH)
    action_program: List[str] | None = Field(None, max_length=MAX_PROGRAM_LENGTH)
    leaf: Any = None


class ComponentsRecord(Record):
    points: List[str] = Field([], max_length=MAX_INPUTS)
    landmarks: dict[str, List[float]] = Field({})
    field: BoxRecord | None = None
    flags: List[str] = Field([], max_length=MAX_INPUTS)
    scalars: dict[str, List[float]] = Field({})


class GroupRecord(Record):
    feature: str
    weights: List[List[float]]  # for each action, one for each tile


class MachineRecord(Record):
    instructions: Any  # the name of a set, or a list of the names of instructions
    registers: int
    lasting_registers: bool = False
    memory: Any = "none"  # its name, or the probability of a write for each row
    scaling: dict[str, Pair] = Field({})


class BidRecord(Record):
    scaling: Pair
    program: List[str] = Field(max_length=MAX_PROGRAM_LENGTH)


class ProgramsRecord(MachineRecord):
    bids: dict[str, BidRecord] = Field(min_length=1, max_length=256)


class _FileRecord(Record):
    format: str
    version: int
    environment: EnvironmentRecord


class FeatureRecord(_FileRecord):
    """The file of a feature agent."""

    head: Literal["features"]
    components: ComponentsRecord
    programs: ProgramsRecord | None = None
    groups: List[GroupRecord] = Field(min_length=1, max_length=MAX_GROUPS)


class GraphRecord(_FileRecord, MachineRecord):
    """The file of a graph. The last team is the root."""

    head: str
    network: dict[str, Any] | None = None  # A head's own record is under one of these two keys.
    parameters: dict[str, Any] | None = None
    teams: List[Annotated[List[int], Field(min_length=1, max_length=MAX_TEAM_SIZE)]] = Field(
        min_length=1, max_length=MAX_TEAMS
    )
    learners: List[LearnerRecord] = Field(min_length=1, max_length=MAX_LEARNERS)

    @pydantic.model_validator(mode="after")
    def _check_numbers(self) -> Self:
        for i, members in enumerate(self.teams):
            for member in members:
                check_number(f"a member of team {i}", member, int, 0, len(self.learners) - 1)
        for i, learner in enumerate(self.learners):
            if learner.team is not None:
                check_number(f"learner {i}'s team", learner.team, int, 0, len(self.teams) - 1)
            if learner.action is not None and isinstance(actions := self.environment.actions, int):
                check_number(f"learner {i}'s action", learner.action, int, 0, actions - 1)
        return self

    @functools.cached_property
    def longest_program(self) -> int:
        return _longest_program([value for learner in self.learners for _, value in learner])

    @pydantic.model_validator(mode="after")
    def _check_sizes(self) -> Self:
        check_number("the lines of a program", self.longest_program, int, 0, MAX_PROGRAM_LENGTH)
        lines = len(self.learners) * self.longest_program
        check_number("learners × lines of the longest program", lines, int, 0, MAX_LINES)
        if self.lasting_registers:
            size = len(self.teams) * max(map(len, self.teams)) * self.registers
            check_number("teams × largest team × lasting registers", size, int, 1, MAX_LASTING)
        return self


def _longest_program(value: Any) -> int:
    """Return the length of the longest list of lines, at any depth of lists."""
    if not isinstance(value, list) or not value:
        return 0
    return len(value) if isinstance(value[0], str) else max(map(_longest_program, value))


def parse_record(text: bytes) -> GraphRecord | FeatureRecord:
    """Check what a file holds, or is to hold."""
    content = parse_object(text)
    if content.get("format") != FORMAT:
        raise InputError(f'not a policy file, which has "format": "{FORMAT}"')
    check_version(content.get("version"), VERSION)
    has_features = content.get("head") == "features" or {"components", "groups"} <= content.keys()
    return (FeatureRecord if has_features else GraphRecord).model_validate(content)
