"""A learner's parts as options, read from their classes: a new part needs no edit here."""

from __future__ import annotations

import inspect
import re
from dataclasses import MISSING, fields

from ptql._model.choice import ChoiceRule
from ptql._model.noise import Noise
from ptql._model.parts import Part
from ptql.valuations import Valuation

ROLES: dict[str, type[Part]] = {"valuation": Valuation, "choice": ChoiceRule, "noise": Noise}


def dashed(name: str) -> str:
    return name.replace("_", "-")


def name_of(kind: type[Part]) -> str:
    return dashed(getattr(kind, "_kind", kind.__name__.lower()))


def kinds(role: str) -> dict[str, type[Part]]:
    """Return the classes that can fill a role from numbers alone, by their names."""
    return {
        name_of(kind): kind
        for kind in ROLES[role].__subclasses__()
        if "_kind" in vars(kind) and [field.name for field in fields(kind)] == list(kind._ranges)
    }


def parameters(role: str) -> dict[str, list[type[Part]]]:
    """Return each parameter of a role, with the classes that have it."""
    owners: dict[str, list[type[Part]]] = {}
    for kind in kinds(role).values():
        for name in kind._ranges:
            owners.setdefault(name, []).append(kind)
    return owners


def defaults(kind: type[Part]) -> dict[str, float]:
    return {field.name: field.default for field in fields(kind) if field.default is not MISSING}


def meaning(kind: type[Part], name: str) -> str:
    """Return the first sentence that a class's docstring has on a parameter."""
    entry = rf"^(?:\w+, )*{name}(?:, \w+)* : .*\n((?: .*\n)+)"
    found = re.search(entry, f"{inspect.getdoc(kind)}\n", re.MULTILINE)
    sentence = re.split(r"\.(?: |$)", " ".join(found[1].split()))[0] if found else ""
    return (sentence[:1].lower() + sentence[1:]).replace("`", "")
