"""The public interface as lines of `name: fact`, and the changes to it that would break a program.

A fact is a signature `(...)`, which may gain optional parameters; a set `{...}`, which may gain
members; or anything else, which must stay as it is.

To record a release, set `tnvm.__version__` and run `python tests/public_api.py`.
"""

import argparse
import ast
import dataclasses
import enum
import importlib
import inspect
from inspect import Parameter
from pathlib import Path
from typing import NoReturn

import tnvm
from tnvm import cli, lang

SAMPLES = Path(__file__).parent / "samples"
MODULES = [
    "tnvm",
    *(f"tnvm.{name}" for name in ("channels", "errors", "gates", "lang", "qasm", "templates")),
    *(f"tnvm.interop.{name}" for name in ("bqskit", "cirq", "jax", "qiskit", "torch")),
]
NEVER_CONSTRUCTED = {"Channel", "Device", "Expression", "Gate", "QJit", "Result", "Synthesis", "VM"}
NEVER_CONSTRUCTED |= {"Compression", "Transpilation"}
NOT_OPERATORS = {
    f"__{name}__"
    for name in """annotate_func copy deepcopy delattr format getnewargs getstate init new
    post_init reduce replace repr setattr setstate""".split()
}


def as_text(facts):
    return "".join(f"{name}: {fact}\n" for name, fact in facts.items())


def from_text(text):
    return dict(line.split(": ", 1) for line in text.splitlines())


# Describing


def current():
    instances, received = _objects()
    facts = {"tnvm.__version__": type(tnvm.__version__).__name__}
    for module in map(importlib.import_module, MODULES):
        own = [name for name, value in vars(module).items() if _is_own(value)]
        for name in sorted(getattr(module, "__all__", own)):
            facts.update(describe(f"{module.__name__}.{name}", getattr(module, name), instances))
    for name, (value, documented) in received.items():
        facts.update(_members(name, type(value), [n for n in documented if hasattr(value, n)]))
    facts.update(describe_command("$ tnvm", cli._parser()))
    return facts


def _objects():
    """Instances, to show what `__init__` sets; and objects of private classes that users get."""
    from tnvm.interop.bqskit import Instantiater

    vm = tnvm.compile(tnvm.Circuit(1))
    instances = [vm, tnvm.ParseError(""), tnvm.ResourceError(""), Instantiater()]
    received = {"vm.program": (vm.program, ["flops", "memory"])}

    def trace(number):
        variable = lang.QuantumVariable(2)
        instances.extend([variable, lang.QuantumBool(), lang.QuantumFloat(1)])
        received["variable[k]"] = variable[0], ["radix", "size"]
        received["variable[a:b]"] = variable[:], ["radix", "size"]
        received["traced number"] = number, ["astype"]
        received["traced array"] = lang.array([number]), ["shape", "sum"]

    lang.qjit(trace).listing(1)
    return instances, received


def describe(name, value, instances=()):
    if isinstance(value, type):
        yield from _class(name, value, instances)
    elif isinstance(value, tnvm.Gate):
        yield name, f"gate {value.name} on {value.radices}, {value.num_params} parameters"
    elif inspect.ismodule(value):
        yield name, "module"
    else:
        yield name, _signature(value) if callable(value) else _literal(value)


def _class(name, cls, instances):
    if issubclass(cls, enum.Enum):
        yield from ((f"{name}.{key}", repr(item.value)) for key, item in cls.__members__.items())
        return
    is_error = issubclass(cls, Exception)
    yield name, "class" if is_error or cls.__name__ in NEVER_CONSTRUCTED else _signature(cls)
    public = {*tnvm.__all__, *lang.__all__, *vars(tnvm.errors)}
    bases = [b.__name__ for b in cls.__mro__[1:] if not _is_own(b) or b.__name__ in public]
    if bases := set(bases) - {"ABC", "BaseException", "Generic", "object"}:
        yield f"{name} bases", _set(bases)
    if issubclass(cls, tuple):  # programs unpack it, so it cannot grow
        yield f"{name} unpacks to", ", ".join(cls._fields)
    names = {key for base in cls.__mro__ if _is_own(base) for key in vars(base)}
    names.update(key for instance in instances if type(instance) is cls for key in dir(instance))
    if dataclasses.is_dataclass(cls):
        names.update(field.name for field in dataclasses.fields(cls))
    foreign = {key for base in cls.__mro__ if not _is_own(base) for key in vars(base)}
    inherited = {key for key in foreign if not _is_own(getattr(cls, key, None))}
    yield from _members(name, cls, [key for key in names - inherited if key[0] != "_"])


def _members(name, cls, names):
    own = {key: v for base in cls.__mro__[::-1] if _is_own(base) for key, v in vars(base).items()}
    operators = [
        key
        for key, value in own.items()
        if key.startswith("__") and key not in NOT_OPERATORS and callable(value)
        if getattr(value, "__annotations__", {}).get("return") is not NoReturn  # a refusal
    ]
    if operators:
        yield f"{name} operators", _set(key.strip("_") for key in operators)
    for key in sorted([*names, *{"__call__"} & {*operators}]):
        member = getattr(cls, key, None)
        if inspect.isfunction(member) or inspect.ismethod(member):
            takes_self = inspect.isfunction(inspect.getattr_static(cls, key))
            yield f"{name}.{key}", _signature(member.__get__(object()) if takes_self else member)
        else:
            yield f"{name}.{key}", "{get, set}" if getattr(member, "fset", None) else "{get}"


def describe_command(name, parser):
    """As a signature: its arguments are positional only, and its flags are keywords."""
    parameters, flags, details = [], [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for key, command in action.choices.items():
                details += describe_command(f"{name} {key}", command)
            continue
        flags += [flag + " VALUE" * (action.nargs != 0) for flag in action.option_strings]
        if action.default is argparse.SUPPRESS:
            continue
        kind = Parameter.KEYWORD_ONLY if action.option_strings else Parameter.POSITIONAL_ONLY
        default = Parameter.empty if action.required else action.default
        parameters.append(Parameter(action.dest, kind, default=default))
        if action.choices:
            details.append((f"{name} {action.dest} choices", _set(map(str, action.choices))))
    yield name, _format(sorted(parameters, key=lambda parameter: parameter.kind))
    yield f"{name} flags", _set(flags)
    yield from details


def _is_own(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "tnvm"


def _set(items):
    return "{" + ", ".join(sorted(items)) + "}"


def _literal(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, tnvm.Gate):
        return f"gates.{value.name}"
    return value.__name__ if isinstance(value, type) else repr(value)


class _Source(str):
    __repr__ = str.__str__


def _signature(function):
    return _format(inspect.signature(function).parameters.values())


def _format(parameters):
    bare = [
        Parameter(
            p.name,
            p.kind,
            default=p.empty if p.default is p.empty else _Source(_literal(p.default)),
        )
        for p in parameters
    ]
    return str(inspect.Signature(bare))


# Comparing


def breaks(released, now):
    """A line for each released fact that no longer holds."""
    return [
        f"{name}: was {fact}, is {now.get(name, 'gone')}"
        for name, fact in released.items()
        if name not in now or not _holds(fact, now[name])
    ]


def _holds(old, new):
    if old[0] == new[0] == "(":
        return _takes_every_call(_Signature(old), _Signature(new))
    if old[0] == new[0] == "{":
        return set(old[1:-1].split(", ")) <= set(new[1:-1].split(", "))
    return old == new or (old == "class" and new[0] == "(")


class _Signature:
    """Each parameter as (the keyword that passes it or None, its default's source or None)."""

    def __init__(self, text):
        tree = ast.parse(f"def f{text}: ...").body[0].args
        names = [None] * len(tree.posonlyargs) + [a.arg for a in tree.args + tree.kwonlyargs]
        count = len(tree.posonlyargs + tree.args)
        defaults = [None] * (count - len(tree.defaults)) + tree.defaults + tree.kw_defaults
        self.all = [(n, d and ast.unparse(d)) for n, d in zip(names, defaults, strict=True)]
        self.positional = self.all[:count]
        self.has_args, self.has_kwargs = bool(tree.vararg), bool(tree.kwarg)


def _takes_every_call(old, new):
    count = len(old.positional)
    if len(new.positional) < count or old.has_kwargs > new.has_kwargs:
        return False
    if old.has_args and not (new.has_args and len(new.positional) == count):
        return False
    by_position = zip(old.positional, new.positional, strict=False)
    keywords, others = dict(old.all[count:]), new.all[count:]
    return (
        all(name in (None, n) and default in (None, d) for (name, default), (n, d) in by_position)
        and keywords.keys() <= dict(others).keys()
        and all(keywords[n] in (None, d) if n in keywords else d is not None for n, d in others)
    )


if __name__ == "__main__":
    text, path = as_text(current()), SAMPLES / f"api-{tnvm.__version__}.txt"
    with path.open("x", encoding="utf-8") as file:  # never over an earlier snapshot
        file.write(text)
