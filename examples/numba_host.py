"""The corridor of c_host.c, in a loop that Numba compiles."""

from collections.abc import Callable

import numba

import ptql

CELLS, STEPS = 4, 100_000


@numba.njit
def simulate(address: int, act: Callable[..., int], observe: Callable[..., int], cell: int) -> int:
    for _ in range(STEPS // 2):
        action = act(address, cell, 0)
        out, next_cell = cell + action == CELLS, (cell + action) % CELLS
        reward = 5.0 if out else 0.0 if action else 0.1
        if observe(address, cell, action, reward, next_cell, out, False, 0):
            raise ValueError("the agent refused a transition")
        cell = next_cell
    return cell


def main() -> None:
    noise = ptql.CosineNoise(0.01)
    agent = ptql.Agent(CELLS, 2, ptql.Logistic(10, 1, 4), discount=0.8, noise=noise, seed=1)
    cell = simulate(*agent.ctypes, 0)
    choice = ptql.Softmax(2, stickiness=0.5, lapse=0.01)
    agent.learner = agent.learner.replace(choice=choice, noise=ptql.NormalNoise(0.1))
    simulate(*agent.ctypes, cell)
    for stay, move in agent.q.tolist():
        print(stay, move)


if __name__ == "__main__":
    main()
