"""Ensemble pruning: keeping the few networks whose mean is nearly the whole ensemble's."""

import numpy as np

from scarecrow._base.arrays import Doubles

# What pruning may add to the loss: this share of it, and at most this share of what the model
# explains, which on a noisy table is far less.
_SHARE_OF_LOSS, _SHARE_OF_SIGNAL = 0.001, 0.01


def tolerance(loss: float, signal: float) -> float:
    """Return the excess loss that is not worth more networks."""
    return min(_SHARE_OF_LOSS * loss, _SHARE_OF_SIGNAL * signal)


def pruned_shares(deviations: Doubles, shares: Doubles, max_excess: float) -> Doubles:
    """Return shares for the fewest networks that forward selection finds to be enough.

    Args:
        deviations: [networks, rows, outputs], from the whole blend. Their squares are what they
            add to a row's loss, to second order.
    """
    flat = deviations.reshape(len(shares), -1)
    products = np.einsum("ik,jk", flat, flat) / deviations.shape[1]
    products += np.eye(len(shares)) * (1e-6 * products.trace() + 1e-30)  # so that it has an inverse
    picked: list[int] = []
    while len(picked) < len(shares) - 1:
        options = np.array([[*picked, each] for each in range(len(shares)) if each not in picked])
        # The shares with the least excess are in proportion to these, and that is 1 / their sum.
        ones = np.ones((*options.shape, 1))
        weights = np.linalg.solve(products[options[:, :, None], options[:, None]], ones)[..., 0]
        totals = np.where((weights > 0).all(axis=1), weights.sum(axis=1), 0)
        picked = options[best := totals.argmax()].tolist()
        if totals[best] * max_excess >= 1:
            return np.asarray(np.bincount(picked, weights[best], len(shares)) / totals[best])
    return shares
