"""Trains a controller with whole-number weights for CartPole-v1. It needs `pip install gymnasium`.

Run `python cartpole.py`, alone or under mpirun. Then `ddenn export cartpole.h5 --to c --out-dir c` writes it as C.
"""

import gymnasium

import ddenn

EPISODES, LONGEST = 20, 500


def shortfall(network, rng):
    """The share of all steps that are not reached before the pole first falls. Each round meets new episodes."""
    environment, steps = gymnasium.make("CartPole-v1"), 0
    for seed in rng.integers(1000, 2**31, EPISODES):  # seeds under 1000 are kept for testing
        observation, _ = environment.reset(seed=int(seed))
        for _ in range(LONGEST):
            observation, _, fell, _, _ = environment.step(network.action(observation))
            if fell:
                return 1 - steps / (EPISODES * LONGEST)
            steps += 1
    return 0


# The inputs are the cart's position and speed, and the pole's angle and rate of turn. The outputs push left or right.
problem = ddenn.NetworkProblem(shortfall, inputs=4, outputs=2, integer=True, input_range=[2.4, 3, 0.21, 3])

if __name__ == "__main__":
    result = ddenn.minimize(problem, evaluations=5000, stop_error=1e-6, seed=0, out="cartpole.h5")
    print(f"{result.message} After {result.nfev} evaluations the weights are {result.model.weights}.")
