"""The finite Markov decision process, held as a list of outcomes for each state-action pair."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._mdp import outcome_table, starts
from ptql._mdp.labels import as_label
from ptql._mdp.readers import foreign, matrix_form
from ptql._mdp.readers.terminal import Terminal
from ptql._util import archive, checks, files
from ptql._util.storage import Stored
from ptql._util.types import Booleans, Floats, Integers, Label

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_T = TypeVar("_T")

_LABELS = ("state_labels", "action_labels")
_ARRAYS = ("offsets", "next_state", "probability", "reward", "terminated")


class MDP(Stored):
    """A finite Markov decision process. It is immutable, and keeps no reference to its inputs.

    Parameters
    ----------
    transitions : array_like of shape (S, A, S), or SciPy sparse of shape (S * A, S)
        Rows that sum to 1 within 0.001 are renormalised; others are refused.
    rewards : array_like or SciPy sparse
        Of shape (S,) for the state that is left, (S, A), or the shape of `transitions`.
        A reward of -inf makes its action unavailable.
    discount : float
        In [0, 1].
    available : array_like of bool, shape (S, A), optional
        The actions allowed in each state. Entries of other pairs are ignored.
    initial : optional
        A state or a distribution; by default uniform over the states that are not terminal.
    terminal, terminal_rewards : optional
        States that end the episode on entry, as for `from_table`. Their rows may be all zeros.

    Attributes
    ----------
    states, actions : int
    discount : float
    available : ndarray of bool, shape (S, A)
    initial : ndarray of shape (S,)
    state_labels, action_labels : sequence
        Whole numbers, texts or tuples; the indices if the source has none.
    offsets : ndarray of shape (S * A + 1,)
        The outcomes of state s and action a are ``offsets[p]:offsets[p + 1]``, p = s * A + a.
    next_state, probability, reward, terminated : ndarray
        One entry for each outcome, ordered by pair and then by next state.
    counts : ndarray of shape (S, A), or None
        For the model of a log, how often each pair was tried.

    Examples
    --------
    >>> MDP([[[0.9, 0.1]], [[0.1, 0.9]]], rewards=[0, 2], discount=0.99)
    MDP(states=2, actions=1, outcomes=4, discount=0.99)
    """

    states: int
    actions: int
    discount: float
    available: Booleans
    initial: Floats
    state_labels: Sequence[Label]
    action_labels: Sequence[Label]
    offsets: Integers
    next_state: NDArray[np.int32]
    probability: Floats
    terminated: Booleans
    counts: NDArray[Any] | None
    _table: outcome_table.OutcomeTable
    _derived: dict[object, Any]  # filled by `once_per_mdp`

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        discount: float,
        *,
        available: ArrayLike | None = None,
        initial: starts.Start | None = None,
        terminal: Terminal = (),
        terminal_rewards: bool | None = None,
    ) -> None:
        read = matrix_form.read(transitions, rewards, available, terminal, terminal_rewards)
        self._adopt(read.table, discount, read.start if initial is None else initial)

    @classmethod
    def _from_table(
        cls,
        table: outcome_table.OutcomeTable,
        discount: float,
        initial: starts.Start | None,
        counts: NDArray[Any] | None = None,
    ) -> MDP:
        mdp = cls.__new__(cls)
        mdp._adopt(table, discount, initial, counts)
        return mdp

    @classmethod
    def _from_reading(
        cls, read: outcome_table.Reading, discount: float, initial: starts.Start | None
    ) -> MDP:
        start = read.start if initial is None else initial
        return cls._from_table(read.table, discount, start, read.counts)

    def _adopt(
        self,
        table: outcome_table.OutcomeTable,
        discount: float,
        initial: starts.Start | None,
        counts: NDArray[Any] | None = None,
    ) -> None:
        states, actions = len(table.state_labels), len(table.action_labels)
        available = (table.offsets[1:] > table.offsets[:-1]).reshape(states, actions)
        self.__dict__.update(
            states=states,
            actions=actions,
            discount=checks.real("discount", discount, 0, 1),
            available=checks.frozen(available),
            initial=checks.frozen(starts.distribution(initial, table.state_labels)),
            state_labels=table.state_labels,
            action_labels=table.action_labels,
            offsets=checks.frozen(table.offsets),
            next_state=checks.frozen(table.next_state),
            probability=checks.frozen(table.probability),
            terminated=checks.frozen(table.terminated),
            counts=None if counts is None else checks.frozen(counts),
            _table=table,
            _derived={},
        )

    @classmethod
    def from_outcomes(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        discount: float,
        *,
        terminated: ArrayLike | None = None,
        initial: starts.Start | None = None,
        case_sensitive: bool = False,
    ) -> MDP:
        """Build an MDP from parallel arrays with one entry for each outcome, in any order.

        A pair with no outcome is unavailable. Outcomes that differ in reward or termination stay
        apart, and the probabilities of identical ones are added. A state that only terminated
        outcomes reach needs no entry of its own.

        Parameters
        ----------
        state, action, next_state : array_like
            Indices from 0; or labels, which are texts or tuples, indexed in sorted order.
        probability, reward : array_like of float
        discount : float
        terminated : array_like of bool, optional
            Whether the outcome ends the episode.
        initial, case_sensitive : optional
            As for `from_table`, but uniform over all states by default.
        """
        from ptql._mdp.readers import outcome_list

        table = outcome_list.from_arrays(
            case_sensitive, state=state, action=action, next_state=next_state,
            probability=probability, reward=reward, terminated=terminated,
        )  # fmt: skip
        return cls._from_table(table, discount, initial)

    @classmethod
    def from_transitions(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_state: ArrayLike,
        discount: float,
        *,
        count: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        initial: starts.Start | None = None,
        terminal: Terminal = (),
        terminal_rewards: bool | None = None,
        case_sensitive: bool = False,
    ) -> MDP:
        """Build the empirical model of a log: each outcome has the share in which it was seen.

        A pair that the log never tried is unavailable. `counts` tells how often the others were.

        Parameters
        ----------
        state, action, next_state : array_like
            Labels: whole numbers, texts or tuples.
        reward : array_like of float
        discount : float
        count : array_like, optional
            How often each row was seen; once by default.
        terminated : array_like of bool, optional
        initial, terminal, terminal_rewards, case_sensitive : optional
            As for `from_table`.

        Examples
        --------
        >>> log = ["a", "a", "a"], ["go", "go", "go"], [0, 0, 6], ["a", "a", "end"]
        >>> mdp = MDP.from_transitions(*log, discount=1, terminal="end")
        >>> mdp.expected_reward.tolist(), mdp.counts.tolist()
        ([[2.0], [0.0]], [[3], [0]])
        """
        from ptql._mdp.readers import outcome_list

        rows = outcome_list.of_columns(
            state=state, action=action, reward=reward, next_state=next_state, count=count,
            terminated=terminated,
        )  # fmt: skip
        read = outcome_list.read(rows, terminal, terminal_rewards, case_sensitive)
        return cls._from_reading(read, discount, initial)

    @classmethod
    def from_toolbox(
        cls,
        P: Any,
        R: Any,
        discount: float,
        *,
        initial: starts.Start | None = None,
        terminal: Terminal = (),
        terminal_rewards: bool | None = None,
    ) -> MDP:
        """Build an MDP from pymdptoolbox's layouts.

        Parameters
        ----------
        P : array_like of shape (A, S, S), or a sequence of A dense or sparse (S, S) matrices
        R : array_like of shape (S,) or (S, A), or laid out like `P`
        discount : float
        initial, terminal, terminal_rewards : optional
            As for `MDP`.
        """
        read = foreign.from_toolbox(P, R, terminal, terminal_rewards)
        return cls._from_reading(read, discount, initial)

    @classmethod
    def from_quantecon(
        cls,
        R: Any,
        Q: Any = None,
        beta: Any = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        *,
        initial: starts.Start | None = None,
    ) -> MDP:
        """Build an MDP from QuantEcon's ``DiscreteDP``, or from the arguments that it takes.

        Examples
        --------
        >>> rows = [[0.5, 0.5], [0, 1], [0, 1]]
        >>> MDP.from_quantecon([5, 10, -1], rows, 0.95, [0, 0, 1], [0, 1, 0]).available.tolist()
        [[True, True], [True, False]]
        """
        if Q is None:
            if not hasattr(R, "s_indices"):
                raise TypeError("from_quantecon takes a DiscreteDP, or its R, Q and beta")
            beta = R.beta if beta is None else beta
            R, Q, s_indices, a_indices = R.R, R.Q, R.s_indices, R.a_indices
        return cls._from_reading(foreign.from_quantecon(R, Q, s_indices, a_indices), beta, initial)

    @classmethod
    def from_gymnasium(
        cls, env: Any, discount: float, *, initial: starts.Start | None = None
    ) -> MDP:
        """Read the transition table and the start distribution of a Gymnasium environment.

        Terminated outcomes end the episode. A time limit is no part of the model.

        Parameters
        ----------
        env : gymnasium.Env, str, or a table ``P[s][a] = [(p, next, reward, terminated), ...]``
            An environment or a wrapper with such a table ``P``, or its id. One that may not follow
            its table (a reward wrapper, a subclass with another ``step``) is refused.
        discount : float
        initial : optional
            As for `from_table`. Needed if the environment keeps no start distribution.

        Examples
        --------
        >>> MDP.from_gymnasium("FrozenLake-v1", discount=0.99).states
        16
        """
        from ptql._mdp.readers import environment

        return cls._from_reading(environment.read(env, initial is None), discount, initial)

    @classmethod
    def from_table(
        cls,
        source: Any,
        discount: float,
        *,
        columns: Mapping[str, Any] | None = None,
        initial: starts.Start | None = None,
        terminal: Terminal = (),
        terminal_rewards: bool | None = None,
        case_sensitive: bool = False,
        encoding: str = "utf-8-sig",
        decimal: str | None = None,
    ) -> MDP:
        """Read a table with one row for each outcome, as people and spreadsheets save it.

        Its columns are state, action, next_state, probability, reward and optionally terminated.
        Ids are labels, indexed in sorted order. An error gives the line or row, and the cause.

        Parameters
        ----------
        source : DataFrame, mapping of columns, path or open file
            A file is delimited text, and a path that ends in .gz is compressed.
        discount : float
        columns : mapping, optional
            From our names to the table's own. With a ``"count"`` in place of the probability,
            the table is a log, as for `from_transitions`.
        initial : label, mapping or Series of probabilities, or array_like of shape (S,), optional
            By default, uniform over the states other than those where an episode has ended.
        terminal : label, iterable of labels, mask by state, or True
            States that end the episode on entry, and need no rows. True means all never left.
        terminal_rewards : bool, optional
            Needed only if a terminal state's own row has a reward: whether that is earned, once.
        case_sensitive : bool
            Whether labels that differ only in case or spacing are meant to. Else they are refused.
        encoding : str
            UTF-8 by default, with or without a byte-order mark.
        decimal : "." or ",", optional
            Needed only where no number in the file shows which it is, as with 1,234 alone.

        Examples
        --------
        >>> bet = {"s": ["in", "in"], "a": ["bet", "bet"], "then": ["in", "out"], "r": [3, 0]}
        >>> bet["p"] = ["1/3", "2/3"]
        >>> MDP.from_table(bet, 1, columns={"next_state": "then"}, terminal="out").state_labels
        ('in', 'out')
        """
        from ptql._mdp.readers import outcome_list

        rows = outcome_list.open_table(source, columns, encoding, decimal)
        read = outcome_list.read(rows, terminal, terminal_rewards, case_sensitive)
        return cls._from_reading(read, discount, initial)

    @classmethod
    def from_csv(cls, path: Any, discount: float, **options: Any) -> MDP:
        """Read a CSV file. This is `from_table`, and takes its options."""
        return cls.from_table(path, discount, **options)

    def to_csv(self, path: files.FilePath) -> None:
        """Write the outcomes to a CSV file, from which `from_csv` restores them bit for bit.

        The file holds neither the discount, nor the initial distribution, nor an action that no
        state has. A label that a spreadsheet would run or change gets a leading apostrophe.
        """
        from ptql._mdp import csv_writer

        csv_writer.write(path, self._table)

    def save(self, path: files.FilePath) -> None:
        """Write the MDP to exactly `path`, as an .npz file that `load` restores bit for bit."""
        archive.write(path, "MDP", *self._pack())

    @classmethod
    def load(cls, path: files.FilePath) -> MDP:
        """Read a file that `save` wrote. It is checked in full, and no code in it can run."""
        _, header, arrays = archive.read(path, "MDP")
        return cls._unpack(header, arrays)

    def _pack(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        header: dict[str, Any] = {"discount": self.discount}
        for name in _LABELS:
            labels = getattr(self, name)
            header[name] = len(labels) if isinstance(labels, range) else list(labels)
        # Pickle's protocol 5 records whether an array is writable.
        arrays = {name: checks.frozen(getattr(self._table, name)) for name in _ARRAYS}
        if self.counts is not None:
            arrays["counts"] = self.counts
        return header, {**arrays, "initial": self.initial}

    @classmethod
    def _unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> MDP:
        """Undo `_pack`, trusting nothing. The arrays are adopted, and other keys ignored."""
        try:
            states, actions = (_stored_labels(name, header[name]) for name in _LABELS)
            table = outcome_table.OutcomeTable(states, actions, *(arrays[name] for name in _ARRAYS))
            outcome_table.check_stored(table)
            if (counts := arrays.get("counts")) is not None:
                checks.shaped("counts", counts, (len(states), len(actions)), "(states, actions)")
                checks.every("counts", counts, checks.finite("counts", counts) >= 0, "at least 0")
            return cls._from_table(table, header["discount"], arrays["initial"], counts)
        except checks.TooLargeError:
            raise
        except KeyError as error:
            raise ValueError(f"the saved MDP is damaged: it has no {error}") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"the saved MDP is damaged: {error}") from None

    def replace(
        self,
        *,
        rewards: Any = None,
        discount: float | None = None,
        initial: starts.Start | None = None,
    ) -> MDP:
        """Return an MDP with the same transitions, and other rewards, discount or start.

        Parameters
        ----------
        rewards : float, array_like or callable, optional
            As for `MDP`; or one for each outcome; or a function that turns `reward` into those.
        discount : float, optional
        initial : label, mapping from labels to probabilities, or array_like of shape (S,), optional

        Examples
        --------
        >>> MDP([[[1]]], [2], 0.9).replace(rewards=lambda reward: reward - 5).reward_range
        (-3.0, -3.0)
        """
        table = self._table
        if rewards is not None:
            given = rewards(self.reward) if callable(rewards) else rewards
            table = matrix_form.with_rewards(table, self.available, given)
        return self._from_table(
            table,
            self.discount if discount is None else discount,
            self.initial if initial is None else initial,
            self.counts,
        )

    @property
    def rewards_vary(self) -> bool:
        """Whether some pair has outcomes with different rewards."""
        return self._table.reward.ndim == 1

    @cached_property
    def reward(self) -> Floats:
        """The reward of each outcome."""
        return checks.frozen(self._table.outcome_rewards())

    @cached_property
    def expected_reward(self) -> Floats:
        """The mean reward of each pair, of shape (S, A); 0 at unavailable actions."""
        if not self.rewards_vary:
            return checks.frozen(self._table.reward)
        means = outcome_table.row_sums(self.probability * self.reward, self.offsets)
        return checks.frozen(means.reshape(self.states, self.actions))

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward of any outcome."""
        reward = self.reward if self.rewards_vary else self.expected_reward[self.available]
        return float(reward.min()), float(reward.max())

    @cached_property
    def episodic(self) -> bool:
        """Whether any outcome is terminated."""
        return bool(self.terminated.any())

    @cached_property
    def irreducible(self) -> bool:
        """Whether every state can reach every other without passing a terminated outcome."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        pairs = self.transition_matrix()
        offsets = pairs.indptr[:: self.actions].copy()
        graph = csr_array((pairs.data, pairs.indices, offsets), (self.states, self.states))
        graph.sum_duplicates()
        return bool(connected_components(graph, connection="strong")[0] == 1)

    def transition_matrix(self) -> csr_array[np.float64]:
        """Return the chances of going on, as a new sparse (S * A, S) array.

        Terminated outcomes are left out, so their rows sum to less than 1.
        """
        from scipy.sparse import csr_array

        going_on = np.where(self.terminated, 0.0, self.probability)
        offsets = self.offsets.astype(np.int32)
        shape = (self.states * self.actions, self.states)
        matrix: csr_array[Any] = csr_array((going_on, self.next_state.copy(), offsets), shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MDP):
            return NotImplemented
        (header, arrays), (other_header, other_arrays) = self._pack(), other._pack()
        return header == other_header and all(
            array is other_arrays[name] or np.array_equal(array, other_arrays[name])
            for name, array in arrays.items()
            if name != "counts"
        )

    def __hash__(self) -> int:
        return hash((self.states, self.actions, self.discount, len(self.probability)))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"an MDP is immutable; build another, or use replace() ({name})")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def _fields(self) -> dict[str, Any]:
        header, arrays = self._pack()
        return header | arrays

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> MDP:
        return cls._unpack(fields, fields)

    def __repr__(self) -> str:
        return (
            f"MDP(states={self.states}, actions={self.actions}, "
            f"outcomes={len(self.probability)}, discount={self.discount:g})"
        )


class HasMDP(Protocol):
    """A `Model`."""

    @property
    def mdp(self) -> MDP: ...


def as_mdp(given: object) -> MDP:
    """Return an MDP, or the one that a `Model` holds."""
    return checks.instance("mdp", getattr(given, "mdp", given), MDP)


def once_per_mdp(derive: Callable[[MDP], _T]) -> Callable[[MDP], _T]:
    """Keep a function's result for as long as the MDP lives, which nothing can change."""

    @wraps(derive)
    def remembered(mdp: MDP) -> _T:
        if derive not in mdp._derived:
            mdp._derived[derive] = derive(mdp)
        result: _T = mdp._derived[derive]
        return result

    return remembered


def _stored_labels(name: str, stored: object) -> Sequence[Label]:
    if not isinstance(stored, list):
        return range(checks.integer(name, stored, 1, outcome_table.MOST_ENTRIES))
    kinds = set(map(type, stored))
    read = tuple(as_label(name, label) for label in stored) if list in kinds else tuple(stored)
    if not kinds <= {int, str, list, tuple} or len(set(read)) < len(read):
        raise ValueError(f"{name} must be distinct whole numbers or texts, or tuples of them")
    return read
