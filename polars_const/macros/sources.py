"""Read the macros of sql/src/, and give the private ones the names that they are installed under.

A private macro is written `_row_mean` and installed as, say, `const_04_row_mean`. The number is its
depth in the call graph. DuckDB restores a backup in name order, and fails at a macro that calls a
later one, so each name must sort after the names that it calls. Digits sort before letters, which
puts the public macros last.

A lambda's variables get the name of their macro as a suffix. DuckDB pastes a macro's arguments into
its body, where a lambda would silently capture a caller's variable of the same name.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SQL_FOLDER = Path(__file__).parents[1] / "sql"
_SOURCES = SQL_FOLDER / "src"
_INSTALL_STEPS = _SOURCES / "install"

_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"[^"]*")|--.*""")
_DEFINITION = re.compile(r"^CREATE MACRO (\w+).*?(?=^CREATE MACRO|\Z)", re.MULTILINE | re.DOTALL)
_PRIVATE_NAME = re.compile(r"(?<=CREATE MACRO )_\w+|\b_\w+(?=\()")  # where defined, or called
_LAMBDA_HEAD = re.compile(r"\b(?:lambda|FOR) ((?:_\w+,\s+)*_\w+)")
_VARIABLE = re.compile(r"\b_\w+\b(?!\()")


@dataclass(frozen=True, kw_only=True)
class Macro:
    """One macro, with the statements that follow it in its file, such as its COMMENT."""

    name: str
    sql: str

    @property
    def listing(self) -> str:
        """The macro's line in a list of sql/releases/: its name, after TABLE for a table macro."""
        is_table_macro = re.search(r"\bAS TABLE\b", self.sql)
        return f"TABLE {self.name}" if is_table_macro else self.name


def install_step(name: str) -> str:
    """The statements of one file of sql/src/install/."""
    return _statements(_INSTALL_STEPS / f"{name}.sql")


@cache
def pure_macros() -> tuple[Macro, ...]:
    """All the macros in pure SQL, each after the macros that it calls."""
    by_name = {macro.name: macro for macro in _written_macros()}
    return tuple(_numbered(by_name[name]) for name in _depths() if name in by_name)


@cache
def kernel_macros() -> tuple[Macro, ...]:
    """The macros that go on top of the pure ones, to send each group to the compiled solvers."""
    return tuple(_numbered(macro) for macro in _written_kernel_macros())


@cache
def _written_macros() -> list[Macro]:
    """The pure macros under their names in the sources."""
    # The binder comes first, so that its check explains a DuckDB on which the others would fail.
    binder = _SOURCES / "binder.sql"
    others = set(_SOURCES.rglob("*.sql")) - set(_INSTALL_STEPS.iterdir()) - {binder}
    return [macro for path in [binder, *sorted(others)] for macro in _macros_in(path)]


def _written_kernel_macros() -> list[Macro]:
    return _macros_in(_INSTALL_STEPS / "kernel_seam.sql")


def _macros_in(path: Path) -> list[Macro]:
    definitions = _DEFINITION.finditer(_statements(path))
    return [Macro(name=found[1], sql=found[0]) for found in definitions]


def _statements(path: Path) -> str:
    """The text of a file, without its comments and empty lines."""
    text = _QUOTED_OR_COMMENT.sub(r"\1", path.read_text(encoding="utf-8"))
    return "".join(line.rstrip() + "\n" for line in text.splitlines() if line.strip())


@cache
def _depths() -> dict[str, int]:
    """Each macro's depth, which is 0 if it calls no other. A macro follows those that it calls.

    The kernels' calls count too, so a macro has one name however it is installed.
    """
    calls: dict[str, set[str]] = {}
    for macro in _written_macros() + _written_kernel_macros():
        called = set(_PRIVATE_NAME.findall(macro.sql)) - {macro.name}
        calls.setdefault(macro.name, set()).update(called)
    depths: dict[str, int] = {}

    def depth_of(name: str) -> int:
        if name not in depths:
            below = [depth_of(callee) for callee in sorted(calls[name])]
            depths[name] = max(below, default=-1) + 1
        return depths[name]

    for name in calls:
        depth_of(name)
    return depths


def _numbered(macro: Macro) -> Macro:
    """The macro with the installed names in place of the private ones."""
    sql = _PRIVATE_NAME.sub(lambda name: _installed_name(name[0]), _with_own_variables(macro))
    return Macro(name=_installed_name(macro.name), sql=sql)


def _with_own_variables(macro: Macro) -> str:
    """The macro's text, with names for its lambdas' variables that no other macro has."""
    heads = " ".join(_LAMBDA_HEAD.findall(macro.sql))
    new_names = {name: f"{name}_in{macro.name}" for name in _VARIABLE.findall(heads)}
    return _VARIABLE.sub(lambda found: new_names.get(found[0], found[0]), macro.sql)


def _installed_name(name: str) -> str:
    if name.startswith("_"):
        return f"const_{_depths()[name]:02}{name}"
    return name
