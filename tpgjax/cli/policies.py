"""What the commands that read a policy share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from envs_jax import InputError
from envs_jax.own_code import imported
from tpgjax.files.access import error_context
from tpgjax.files.policy_file import load_policy
from tpgjax.policies.policy import AnyPolicy
from tpgjax.programs.instructions import Instruction

PolicyFile = Annotated[Path, Argument(help="A policy file.")]
Env = Annotated[
    str | None, Option(help="The environment: yours as module:NAME, or any with the same spaces.")
]
Instructions = Annotated[str | None, Option(help="Your own instructions, as module:NAME.")]
OwnHead = Annotated[str | None, Option(help="Your own head, as module:NAME.")]


def load(path: Path, env: str | None, instructions: str | None, head: str | None) -> AnyPolicy:
    for found in sorted([*path.glob("policy.json"), *path.glob("seed-*/policy.json")]):
        raise InputError(f"{path} is a folder; did you mean {found}?")
    own: Any = imported(instructions) if instructions else ()
    own = own if isinstance(own, list | tuple) else [own]
    if not all(isinstance(each, Instruction) for each in own):
        raise InputError(f"{instructions} is not an Instruction or a tuple of them")
    return load_policy(path, env, own, head=imported(head) if head else None)


def refuse_same(policy: Path, target: Path, option: str) -> None:
    """Keep a command from writing over the policy that it reads."""
    with error_context(target):
        if target.exists() and target.samefile(policy):
            raise InputError(f"it is the policy itself; give {option} another name")
