"""The exact model of Gymnasium's Blackjack, which draws from an infinite deck."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, TypeAlias

from ptql._mdp.mdp import MDP
from ptql._util import checks

_Hand: TypeAlias = tuple[int, int]  # the sum, and 1 if an ace counts as 11 in it

_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
_STICK, _HIT = 0, 1
_BUST, _NATURAL = 0, 22  # as the dealer's results


def blackjack(discount: float = 1, *, natural: bool = False, sab: bool = True) -> MDP:
    """Build Blackjack-v1. Action 0 sticks and action 1 hits.

    A state's label is Gymnasium's observation: the player's sum, the dealer's card, and 1 if the
    player has a usable ace. That cannot tell 21 in two cards from a later one, so where the rules
    can, the former has a state of its own, ``(21, card, 1, "natural")``.

    Parameters
    ----------
    discount : float
    natural : bool
        A win with a natural pays 1.5, unless `sab`.
    sab : bool
        Sutton and Barto's rules, in which a natural beats any other 21.

    Examples
    --------
    >>> from ptql import planning
    >>> round(planning.solve(blackjack()).initial_value, 4)
    -0.0431
    """
    natural, sab = checks.instance("natural", natural, bool), checks.instance("sab", sab, bool)
    initial: dict[tuple[Any, ...], float] = defaultdict(float)
    for first, second, shown in product(_CARDS, repeat=3):
        total, soft = _draw(_draw((0, 0), first), second)
        mark = ["natural"] if total == 21 and (natural or sab) else []
        initial[total, shown, soft, *mark] += _CARDS[first] * _CARDS[second] * _CARDS[shown]
    hands = [*product(range(4, 22), [0]), *product(range(12, 22), [1])]
    states = {(total, shown, soft) for total, soft in hands for shown in _CARDS} | initial.keys()
    rows = [(state, *outcome) for state in states for outcome in _outcomes(state, sab)]
    columns: Any = list(zip(*rows, strict=True))
    state, action, after, chance, reward, ends = columns
    return MDP.from_outcomes(
        state, action, after, chance, reward, discount, terminated=ends, initial=initial
    )


def _draw(hand: _Hand, card: int) -> _Hand:
    low = hand[0] - 10 * hand[1] + card
    return (low + 10, 1) if (hand[1] or card == 1) and low <= 11 else (low, 0)


def _outcomes(state: tuple[Any, ...], sab: bool) -> Iterator[tuple[Any, ...]]:
    """Yield the action, next state, chance, reward and termination. An ending stays in `state`."""
    total, shown, soft, *is_natural = state
    for card, chance in _CARDS.items():
        after, still_soft = _draw((total, soft), card)
        if after > 21:
            yield _HIT, state, chance, -1, True
        else:
            yield _HIT, (after, shown, still_soft), chance, 0, False
    for dealer, chance in _dealer(_draw((0, 0), shown), True).items():
        reward: float = (total > min(dealer, 21)) - (total < min(dealer, 21))
        if is_natural:
            reward = float(dealer != _NATURAL) if sab else 1.5 * reward
        yield _STICK, state, chance, reward, True


@cache
def _dealer(hand: _Hand, has_one_card: bool) -> dict[int, float]:
    """Return the chance of each result of a dealer who draws up to 17."""
    if hand[0] >= 17:
        return {_BUST if hand[0] > 21 else hand[0]: 1}
    results: dict[int, float] = defaultdict(float)
    for card, chance in _CARDS.items():
        after = _draw(hand, card)
        later = {_NATURAL: 1.0} if has_one_card and after[0] == 21 else _dealer(after, False)
        for result, share in later.items():
            results[result] += chance * share
    return results
