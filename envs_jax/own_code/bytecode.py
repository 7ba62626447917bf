"""What compiled Python code does, and which outer names it reads and changes."""

import bisect
import collections
import dis
import inspect
import numbers
from types import CodeType
from typing import Any

_MUTATORS = {"append", "extend", "add"}
_LOGS = list, set, dict, collections.deque
_ANY_KEY = object()


def operations(code: CodeType) -> list[Any]:
    """Return bytecode without what layout and docstrings change."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "NOP"]
    offsets = [each.offset for each in steps]
    return [
        (s.opname, bisect.bisect_left(offsets, s.argval) if s.opcode in dis.hasjrel else s.argval)
        for s in steps
    ]


class Names:
    """What is changed by any of the code that has been read. An attribute's name has a dot."""

    def __init__(self) -> None:
        self._assigned: set[str] = set()  # `global n; n += 1`, or `Task.n += 1`
        self._extended: set[str] = set()  # `log.append(x)`
        self._keys: dict[str, set[Any]] = collections.defaultdict(set)  # `counts["steps"] += 1`

    def read(self, code: CodeType) -> list[str]:
        """Note what code changes, and return the names that it may read."""
        # The parts of `a.b[c].d` all start at one place in the source.
        chains: dict[Any, list[str]] = collections.defaultdict(list)
        constants: dict[Any, Any] = {}  # by their line, and the column after them
        for step in dis.get_instructions(code):
            line, _, column, end = step.positions or (None,) * 4
            chain, operation = chains[line, column], step.opname
            if operation in ("STORE_GLOBAL", "STORE_DEREF"):
                self._assigned |= {step.argval} - {*code.co_cellvars}
            elif operation == "STORE_SUBSCR" and chain:
                self._keys[chain[-1]].add(constants.get((line, end and end - 1), _ANY_KEY))
            elif operation in ("LOAD_CONST", "LOAD_SMALL_INT"):
                constants[line, end] = step.argval
            elif operation == "STORE_ATTR" and chain[:1] != ["local self"]:
                self._assigned.add(f".{step.argval}")
            elif operation in ("LOAD_ATTR", "LOAD_METHOD"):
                self._extended.update(chain[-1:] * (step.argval in _MUTATORS))
                chain.append(f".{step.argval}")
            elif operation.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
                chain.append("local " * ("FAST" in operation) + str(step.argval))
        reads = [name for name in code.co_names if not name.startswith("__")]
        for inner in filter(inspect.iscode, code.co_consts):
            reads += self.read(inner)
        return list(dict.fromkeys(reads))

    def lasting(self, name: str, value: Any) -> Any:
        """Return a value without the counters, logs and caches that the code keeps in it."""
        name = name[name.rfind(".") :] if "." in name else name
        keys = self._keys.get(name, set())
        if isinstance(value, numbers.Number) and name in self._assigned:
            return None
        if isinstance(value, _LOGS) and (name in self._extended or _ANY_KEY in keys):
            return None
        if isinstance(value, dict | list) and keys:
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            return {key: each for key, each in entries if key not in keys}
        return value
