"""A C file in the making, and the way that names and numbers are written in one."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_WIDTH = 88


def number(value: Any) -> str:
    """Write the shortest literal that is exactly this float32."""
    text = str(np.float32(value))
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(text, f"{text}f")


def string(text: str) -> str:
    """Write a literal of the UTF-8 bytes. `?` is escaped, since it could start a trigraph."""
    data = text.encode(errors="backslashreplace")
    escaped = re.sub(rb'[^ -~]|["?\\]', lambda match: b"\\%03o" % ord(match[0]), data)
    return f'"{escaped.decode()}"'


def quoted(name: Any) -> str:
    """Write a name for a `//` comment. It has no line break, and cannot end in a backslash."""
    return repr(str(name))


def identifier(name: str, stem: str) -> str:
    """Keep the ASCII letters and digits of a name, after `stem` if it starts with no letter."""
    word = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:40]
    return word if word[:1].isalpha() else stem + word


def identifiers(names: Iterable[str], suffix: str) -> list[str]:
    """Give each name an identifier of its own. The suffix keeps it apart from all other words."""
    words: dict[str, None] = {}
    for place, name in enumerate(names):
        word = identifier(name, "x")
        while word in words:
            word += f"_{place}"
        words[word] = None
    return [word + suffix for word in words]


def words_in(*code: str) -> set[str]:
    """Return the identifiers that some code mentions, apart from those of members."""
    bare = re.sub(r'"[^"\n]*"|//.*|/\*(?s:.*?)\*/', "", "\n".join(code))
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", bare))


def linear(terms: Iterable[tuple[Any, str]], offset: Any = 0) -> str:
    """Write `offset + Σ factor·name`, in that order."""
    parts = [number(offset)] if offset else []
    for factor, name in terms:
        parts.append({1.0: name, -1.0: f"-{name}"}.get(float(factor), f"{number(factor)} * {name}"))
    return " + ".join(parts).replace("+ -", "- ") or "0.0f"


def indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line.replace("\n", "\n    ") for line in lines]


def braced(items: Iterable[str]) -> str:
    """Write an initialiser, on several lines if it is long. The items have no spaces."""
    if len(text := ", ".join(items)) <= _WIDTH:
        return f"{{{text}}}"
    return "\n".join(["{", *indented(textwrap.wrap(text, _WIDTH, break_on_hyphens=False)), "}"])


def switch(subject: str, cases: dict[int, str]) -> list[str]:
    """Write a switch whose last case is its default, so that a compiler sees it is complete."""
    *others, last = cases
    listed = [f"case {case}: {cases[case]}" for case in others]
    return [f"switch ({subject}) {{", *listed, f"default: {cases[last]}", "}"]


def _needed(parts: Iterable[tuple[str | None, str]], code: str = "") -> list[str]:
    """Of (name, text), keep those with no name, and those that a kept one or the code mentions."""
    used, kept = words_in(code), []
    for name, text in reversed([*parts]):
        if name is None or name in used:
            kept.append(text)
            used |= words_in(text)
    return kept[::-1]


def function(head: str, parameters: Sequence[str], body: Sequence[str]) -> str:
    """Write a function without the constants that it does not need, which compilers warn of."""
    matches = (re.match(r"const \w+ (\w+) =", line) for line in body)
    kept = _needed(zip((match[1] if match else None for match in matches), body, strict=True))
    used = words_in(*kept)
    names = [re.findall(r"\w+", each.partition("[")[0])[-1] for each in parameters]
    lines = [*(f"(void){name};" for name in names if name not in used), *kept]
    return "\n".join([f"{head}({', '.join(parameters) or 'void'})", "{", *indented(lines), "}"])


class Decision(NamedTuple):
    """The body of a policy's `act`."""

    lines: list[str]
    parts: list[list[str]]  # then, for each part of the action: its choice, or its real numbers


class Unit:
    """What the parts of a policy have written so far. Each definition follows those that it uses.

    The body of the policy's `act` may use its `inputs`, the random `bits`, and `state`.
    """

    def __init__(self, prefix: str, input_names: Sequence[str]) -> None:
        self.prefix = prefix
        self.inputs = identifiers(input_names, "_")  # constants: the places in `inputs`
        self.fields: list[str] = []  # of the state, all zero when an episode begins
        self.definitions: dict[str, str] = {}

    def define(self, name: str, text: str) -> str:
        """Add a definition, which is left out unless something mentions it. Returns its name."""
        self.definitions[name] = text
        return name

    def function(self, kind: str, name: str, parameters: Sequence[str], body: Sequence[str]) -> str:
        """Define a static function that returns that kind of value."""
        return self.define(name, function(f"static {kind} {name}", parameters, body))

    def table(self, name: str, values: np.ndarray) -> str:
        """Define float[rows][columns]."""
        rows = indented(f"{braced(map(number, row))}," for row in values)
        shape = "[{}][{}]".format(*values.shape)
        return self.define(name, "\n".join([f"static const float {name}{shape} = {{", *rows, "};"]))

    def needed_by(self, code: str) -> list[str]:
        """Return the definitions that some code needs, in order."""
        return _needed(self.definitions.items(), code)
