"""The Fuze paper's predictive-coding learner, and the ways in which it may consolidate.

Each learner runs one network a seed, side by side: every array starts with the seed's axis, and
what a seed gives does not depend on the others.
"""

import numpy as np

from fuze_edge import Gate

DIMENSIONS, LATENTS = 10, 16
SETTLING_STEPS, SETTLING_RATE, SPARSITY, TEMPERATURE = 10, 0.1, 0.01, 0.02
RATE = 0.6
GATE_CONSTANTS = {"tau_s": 20, "tau_c": 40, "alpha_c": 1, "beta_c": 4, "c_max": 1, "g_theta": 3.5}

# Multiply-adds to settle on one pattern and form its update.
OPERATIONS_A_PATTERN = (2 * SETTLING_STEPS + 2) * DIMENSIONS * LATENTS


def _apply(matrices, vectors):
    return (matrices @ vectors[..., None])[..., 0]


def _outer(rows, columns):
    return rows[:, :, None] * columns[:, None, :]


class Plastic:
    """Latents x predict a pattern as tanh(W x), and every update of W is made in full."""

    def __init__(self, seeds):
        self._randoms = [np.random.default_rng([seed, 1]) for seed in seeds]
        self.weights = 0.1 * self._normal(DIMENSIONS, LATENTS)
        self.feedback = 0.1 * self._normal(LATENTS, DIMENSIONS)
        self.precision = np.ones((len(seeds), DIMENSIONS))
        self.latents = np.zeros((len(seeds), LATENTS))
        self.extra_operations = 0
        """Multiply-adds a seed in passes that are made only to consolidate."""

    def learn(self, pattern):
        error = self._infer(pattern)
        self._update(_outer(self.precision * error, self.latents))
        self.feedback += (0.01 * _outer(self.latents, error) - 0.001 * self.feedback) / 200
        self.precision += (1 / (1 + error**2) - self.precision) / 100

    def end_task(self, patterns):
        """Only EWC listens."""

    def error_on(self, patterns):
        """Squared error a pattern, settling on each in turn with no noise. Changes nothing."""
        latents, total = self.latents, 0
        for pattern in patterns:
            latents, error = self._settle(latents, pattern, np.zeros(SETTLING_STEPS))
            total += np.sum(error**2, axis=1)
        return total / len(patterns)

    def _update(self, direction):
        self.weights += RATE * direction

    def _normal(self, *shape):
        return np.array([random.standard_normal(shape) for random in self._randoms])

    def _infer(self, pattern):
        noise = np.sqrt(2 * TEMPERATURE * SETTLING_RATE) * self._normal(SETTLING_STEPS, LATENTS)
        self.latents, error = self._settle(self.latents, pattern, noise.swapaxes(0, 1))
        return error

    def _settle(self, latents, pattern, noise):
        for kick in noise:
            prediction = np.tanh(_apply(self.weights, latents))
            pull = (1 - prediction**2) * self.precision * (pattern - prediction)
            drift = _apply(self.feedback, pull) - latents - SPARSITY * np.sign(latents)
            latents = latents + SETTLING_RATE * drift + kick
        return latents, pattern - np.tanh(_apply(self.weights, latents))


class Slow(Plastic):
    """A control: one small, constant permission for every synapse."""

    def __init__(self, seeds, permission=0.07):
        super().__init__(seeds)
        self._permission = permission

    def _update(self, direction):
        super()._update(self._permission * direction)


class Gated(Plastic):
    def __init__(self, seeds, **constants):
        super().__init__(seeds)
        self._gates = [Gate(scale=1, **GATE_CONSTANTS | constants) for _ in seeds]

    def _update(self, direction):
        super()._update(np.array([gate(d) for gate, d in zip(self._gates, direction, strict=True)]))


class Ewc(Plastic):
    """Anchors once, after the first task, by the squared updates of one more pass over it."""

    def __init__(self, seeds, strength=5.0):
        super().__init__(seeds)
        self._strength, self._stiffness, self._anchor = strength, 0.0, None

    def end_task(self, patterns):
        if self._anchor is not None:
            return
        for pattern in patterns:
            error = self._infer(pattern)
            self._stiffness += self._strength * _outer(self.precision * error, self.latents) ** 2
            self.extra_operations += OPERATIONS_A_PATTERN
        self._anchor = self.weights.copy()

    def _update(self, direction):
        if self._anchor is not None:
            # Past 1 / RATE the pull would overshoot its anchor, and then diverge.
            pull = np.minimum(self._stiffness, 1 / RATE)
            direction = direction + pull * (self._anchor - self.weights)
        super()._update(direction)


class Replay(Plastic):
    """After each pattern, learns one more from a reservoir of the stream."""

    def __init__(self, seeds, capacity=50):
        super().__init__(seeds)
        self._stored = np.zeros((len(seeds), capacity, DIMENSIONS))
        self._seen = 0

    def learn(self, pattern):
        super().learn(pattern)
        self._seen += 1
        seeds, capacity = np.arange(len(pattern)), self._stored.shape[1]
        slots, picks = np.array([random.random(2) for random in self._randoms]).T
        slots = np.where(self._seen > capacity, slots * self._seen, self._seen - 1).astype(int)
        kept = slots < capacity
        self._stored[seeds[kept], slots[kept]] = pattern[kept]
        super().learn(self._stored[seeds, (picks * min(self._seen, capacity)).astype(int)])
        self.extra_operations += OPERATIONS_A_PATTERN


ARMS = {"gate": Gated, "EWC": Ewc, "replay": Replay, "always plastic": Plastic, "slow": Slow}
