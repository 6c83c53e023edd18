"""A market of 10,000 loss-averse traders, each with its own Q table.

Each day a trader holds cash or a risky share of its own. The more traders invest, the lower the
premium that shares pay, so the least loss-averse end up holding them. The state is whether the
trader's share rose yesterday. Each trader's reference point adapts to its own recent returns.
"""

import numpy as np

import ptql

TRADERS, DAYS = 10_000, 3_000
PREMIUM = 0.5  # a share's mean return if nobody invests; its standard deviation is 1
ADAPTATION = 0.005  # the share of the way that a reference point moves toward each day's return


def main() -> None:
    rng = np.random.default_rng(0)
    aversion = np.linspace(1, 3, TRADERS)
    traders = ptql.Population(
        TRADERS,
        states=2,
        actions=2,
        valuation=ptql.TverskyKahneman(loss_aversion=aversion),
        discount=0.1,
        noise=ptql.CosineNoise(0.05),
        distort="total",
        seed=0,
    )
    rose, held, reference = np.zeros(TRADERS, int), np.zeros(TRADERS), np.zeros(TRADERS)
    holding = traders.act(rose)
    for day in range(DAYS):
        returns = rng.normal(PREMIUM * (1 - holding.mean()), 1, TRADERS)
        held += holding * (day >= DAYS // 2)
        earned = holding * returns
        holding = traders.observe(rose, holding, earned, next_state=returns > 0)
        rose = returns > 0
        reference += ADAPTATION * (earned - reference)
        traders.learner = traders.learner.replace(reference=reference)

    print("loss aversion   reference point   share of days invested")
    for group in np.split(np.arange(TRADERS), 5):
        span = f"{aversion[group[0]]:.1f} to {aversion[group[-1]]:.1f}"
        print(f"{span:16}{reference[group].mean():<18.3f}{held[group].mean() / (DAYS // 2):.2f}")


if __name__ == "__main__":
    main()
