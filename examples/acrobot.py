"""Trains a controller with whole-number weights for Acrobot-v1. It needs `pip install gymnasium`.

Run `python acrobot.py`, alone or under mpirun. Then `ddenn export acrobot.h5 --to c --out-dir c` writes it as C.
"""

import gymnasium

import ddenn

EPISODES, PATIENCE = 5, 150


def mean_steps(network, rng):
    """The mean number of steps until the arm has swung up. Each round meets new episodes."""
    environment, steps = gymnasium.make("Acrobot-v1"), []
    for seed in rng.integers(1000, 2**31, EPISODES):  # seeds under 1000 are kept for testing
        observation, _ = environment.reset(seed=int(seed))
        count, is_up = 0, False
        while not is_up and count < PATIENCE:
            observation, _, is_up, _, _ = environment.step(network.action(observation))
            count += 1
        if not is_up:  # spend no more time on this controller, and count the other episodes as failed too
            break
        steps.append(count)
    return (sum(steps) + PATIENCE * (EPISODES - len(steps))) / EPISODES


# The inputs are the cosine and sine of each joint's angle, then its rate of turn. The outputs are three torques.
problem = ddenn.NetworkProblem(mean_steps, inputs=6, outputs=3, integer=True, input_range=[1, 1, 1, 1, 2, 2])

if __name__ == "__main__":
    result = ddenn.minimize(problem, evaluations=3000, stop_error=90, seed=0, out="acrobot.h5")
    print(f"{result.message} After {result.nfev} evaluations the arm is up in {result.fun:.0f} steps.")
