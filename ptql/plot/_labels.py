"""States and actions by their labels."""

from collections.abc import Iterable, Sequence

from ptql._mdp.mdp import MDP
from ptql._util.types import Label

_LONGEST = 24  # characters; more would squeeze the picture out of its figure


def shown(label: Label) -> str:
    """Return a label on one line, with its middle cut out if it is long."""
    text = " ".join(str(label).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 9]}…{text[-8:]}"


def entry(mdp: MDP, state: int, action: int) -> str:
    return f"Q({shown(mdp.state_labels[state])}, {shown(mdp.action_labels[action])})"


def listed(noun: str, chosen: Iterable[int], labels: Sequence[Label]) -> str:
    """Return, for example, "states 0, 1" or "states 0, 1, 2 and 40 more"."""
    names = [shown(labels[place]) for place in chosen]
    kept = max(count for count in range(1, 6) if count == 1 or len(", ".join(names[:count])) < 22)
    rest = f" and {len(names) - kept:,} more" if len(names) > kept else ""
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(names[:kept])}{rest}"
