"""What compiled Python code does, and which outer names it reads and changes."""

import collections
import dis
import inspect
from types import CodeType
from typing import Any

_MUTATORS = {"append", "extend", "add", "update", "setdefault"}
_LOADS = "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR", "LOAD_METHOD"


def operations(code: CodeType) -> list[Any]:
    """Return bytecode without what layout and docstrings change."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "NOP"]
    return [(each.opname, None if each.opcode in dis.hasjrel else each.argval) for each in steps]


class Names:
    """The names that are changed by any of the code that has been read."""

    def __init__(self) -> None:
        self.assigned: set[str] = set()  # `global n; n += 1`, or `Task.n += 1`
        self.written: set[str] = set()  # `counts[key] += 1`, or `counts.steps += 1`
        self.extended: set[str] = set()  # `log.append(x)`

    def read(self, code: CodeType) -> list[str]:
        """Note what code changes, and return the names that it may read."""
        # The parts of `a.b[c].d` all start at one place in the source.
        chains: dict[Any, list[str]] = collections.defaultdict(list)
        for step in dis.get_instructions(code):
            chain = chains[step.positions and step.positions[::2]]
            outer = [name for name in chain if name not in code.co_varnames]
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                self.assigned |= {step.argval} - {*code.co_cellvars}
            elif step.opname == "STORE_SUBSCR":
                self.written.update(outer[-1:])
            elif step.opname == "STORE_ATTR" and (outer or chain == ["cls"]) and chain[0] != "self":
                self.assigned.add(step.argval)
                self.written.update(outer[:1])
            elif step.opname.startswith(_LOADS):
                self.extended.update(outer[-1:] * (step.argval in _MUTATORS))
                chain.append(step.argval)
        reads = [name for name in code.co_names if not name.startswith("__")]
        for inner in filter(inspect.iscode, code.co_consts):
            reads += self.read(inner)
        return list(dict.fromkeys(reads))
