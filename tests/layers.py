"""A contract for import-linter: no other package uses the private members of one."""

import ast
from collections import namedtuple
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output

RECORD = namedtuple("Record", ())  # its methods are public, for all their underscores


def private_names(source, package):
    """Those that a module defines, and the line and name of each that it takes from outside."""
    defined, used = set(), []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                defined.add(name)
            case ast.Attribute(ast.Name("self" | "cls"), name):
                defined.add(name)
            case ast.Attribute(_, name) if not hasattr(RECORD, name):
                used.append((node.lineno, name))
            case ast.ImportFrom(module, names) if module.startswith(package):
                used += [(node.lineno, alias.name) for alias in names]
    return {name for name in defined if name[0] == "_" and name[-1] != "_"}, used


def intrusions(package):
    """A module may use a name that it defines too, as one with a protocol does."""
    folder = Path(*package.split("."))
    paths = sorted(Path(folder.parts[0]).rglob("*.py"))
    found = {path: private_names(path.read_text("utf-8"), package) for path in paths}
    private = {name for path, (own, _) in found.items() if folder in path.parents for name in own}
    return [
        f"{path}:{line}: {name}"
        for path, (own, used) in found.items()
        for line, name in used
        if folder not in path.parents and name in private - own
    ]


class PrivateMembers(Contract):
    package = fields.StringField()

    def check(self, graph, verbose):
        uses = intrusions(self.package)
        return ContractCheck(kept=not uses, metadata={"uses": uses})

    def render_broken_contract(self, check):
        for use in check.metadata["uses"]:
            output.print_error(use)
