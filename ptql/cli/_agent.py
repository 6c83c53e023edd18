"""The learner that the options describe, and the options that describe a learner."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from ptql import MDP, CosineNoise, Learner, Logistic, Model, defaults
from ptql._model.parts import Part
from ptql.cli import _parts
from ptql.cli._output import Flags, Output
from ptql.cli._source import Source, refuse
from ptql.valuations import Valuation

_PLAIN = ("rule", "distort", "level")  # the fields of a learner that are no parts


def choose(options: Namespace, source: Source, output: Output, theory: bool = False) -> Model:
    """Fill in what the options leave open: from a saved run, or else from the model's values."""
    before = source.saved.model.learner if source.saved else Learner()
    if options.valuation is not None and not before.on_policy:
        before = before.replace(rule="prospect", level=0)
    elif theory and not before.on_policy:
        raise ValueError(
            f"{options.model} was learned by {before.rule}, whose update has another mean field; "
            "to study a prospect-theoretic learner on the same MDP, give --valuation"
        )
    plain = {name: getattr(before, name) for name in _PLAIN} | _given(options, _PLAIN)
    known = {role: getattr(before, role) for role in _parts.ROLES}
    if not source.saved and plain["rule"] not in ("sarsa", "q_learning"):
        known["valuation"] = None
    parts = {role: _part(role, options, part, source.mdp) for role, part in known.items()}
    model = Model(source.mdp, Learner(**parts, **plain))
    output.parts.append(Flags("agent", _flags(model.learner)))
    return model


def _given(options: Namespace, names: Any) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _part(role: str, options: Namespace, before: Part | None, mdp: MDP) -> Any:
    """Return the part that is named, or else implied by a parameter, or else the one `before`."""
    owners, named = _parts.parameters(role), getattr(options, role)
    given = _given(options, owners)
    if isinstance(named, float):
        refuse(options, owners, "cannot go with a number for --noise; name a law there instead")
        return CosineNoise(named) if named else None
    if named is None and not given and (before or role == "noise"):
        return before
    fitting = [kind for name in given for kind in owners[name]]
    kind: type[Part] = _parts.kinds(role).get(named) or (
        type(before) if before and type(before) in fitting else next(iter(fitting), Logistic)
    )
    name = _parts.name_of(kind)
    refuse(options, sorted(owners.keys() - kind._ranges), f"is no parameter of the {name} {role}")
    if before and type(before) is kind:
        return kind(**before.parameters | given)
    if issubclass(kind, Valuation) and kind in defaults._FITTED:
        return defaults.valuation(mdp, kind, **given)
    usual = {key: x for key, x in Learner().parameters.items() if key in kind._ranges}
    given = _parts.defaults(kind) | usual | given
    if missing := [key for key in kind._ranges if key not in given]:
        raise ValueError(f"the {name} {role} needs --{_parts.dashed(missing[0])}")
    return kind(**given)


def _flags(learner: Learner) -> dict[str, Any]:
    flags: dict[str, Any] = {} if learner.rule == "prospect" else {"rule": learner.rule}
    for role in _parts.ROLES:
        part = getattr(learner, role)
        if part is None or isinstance(part, CosineNoise):  # the short form
            flags[role] = part.half_width if part else 0.0
        else:
            flags |= {role: _parts.name_of(type(part)), **part.parameters}
    if learner.rule == "utility_q_learning":
        return flags | {"level": learner.level}
    return flags | ({"distort": learner.distort} if learner.rule == "prospect" else {})
