"""What instructions and measures share: a policy file holds only their names."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from envs_jax import InputError


class Named:
    """Base class of parts that are either built in or a user's own, and are known by name."""

    name: str
    built_in: ClassVar[dict[str, Any]]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a built-in one by its name, since pickle cannot store a lambda."""
        is_built_in = self.built_in.get(self.name) == self
        return (self._look_up, (self.name,)) if is_built_in else super().__reduce_ex__(protocol)

    @classmethod
    def _look_up(cls, name: str) -> Self:
        return cls.built_in[name]

    @classmethod
    def check_names(cls, parts: Sequence[Self]) -> None:
        """Refuse names by which a policy file would load another part."""
        kind = cls.__name__.lower()
        for part in parts:
            if cls.built_in.get(part.name, part) != part:
                raise InputError(f"{part.name} is a built-in {kind}; give yours another name")
        if len({part.name for part in parts}) < len(parts):
            raise InputError(f"two {kind}s have the same name")
