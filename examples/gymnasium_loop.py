"""An agent in a Gymnasium loop of your own. `ptql.gym.train` is this loop, ready-made."""

import gymnasium

import ptql

EPISODES = 600


def main() -> None:
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=200)
    valuation = ptql.TverskyKahneman(loss_aversion=1.2)
    agent = ptql.Agent(48, 4, valuation, discount=0.95, epsilon=0.01, step_size=0.5, seed=0)
    lengths = []
    for episode in range(EPISODES):
        state, _ = env.reset(seed=episode)
        begun, over = agent.steps, False
        while not over:
            action = agent.act(state)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.observe(state, action, reward, next_state, terminated, truncated)
            state, over = next_state, terminated or truncated
        lengths.append(agent.steps - begun)
    print(f"mean steps to the goal in the first 20 episodes: {sum(lengths[:20]) / 20:.1f}")
    print(f"mean steps to the goal in the last 20 episodes: {sum(lengths[-20:]) / 20:.1f}")


if __name__ == "__main__":
    main()
