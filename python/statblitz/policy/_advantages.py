"""Returns and advantages along recorded trajectories."""

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_float
from statblitz._base.typing import BoolArray, FloatArray
from statblitz._input import check_matrix, check_vector
from statblitz._runtime.context import native_context
from statblitz._statblitz import policy as core


def _steps(values: ArrayLike, name: str, shape: tuple[int, ...]) -> FloatArray:
    """As steps x environments."""
    if np.shape(values) != shape:
        raise ValueError(f"{name} must have the shape of rewards, {shape}, got {np.shape(values)}.")
    if len(shape) not in (1, 2):
        raise ValueError(f"rewards must have shape (n_steps,) or (n_steps, n_envs), got {shape}.")
    return (
        check_vector(values, name)[:, None] if len(shape) == 1 else check_matrix(values, name).astype(float)
    )


def _flags(values: ArrayLike | None, name: str, shape: tuple[int, ...]) -> BoolArray:
    flags = _steps(np.zeros(shape) if values is None else values, name, shape)
    if ((flags != 0) & (flags != 1)).any():
        raise ValueError(f"{name} must hold only True and False, or 0 and 1.")
    return flags == 1


def generalized_advantages(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    *,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
    gamma: float = 0.99,
    gae_lambda: float = 0.95,
) -> FloatArray:
    """Generalised advantage estimates: ``sum_k (gamma gae_lambda)^k delta_(t+k)`` to each episode's end.

    Here ``delta = rewards + gamma * next_values - values``. A ``gae_lambda`` of 0 gives delta, and 1 the
    return less the value.

    Parameters
    ----------
    rewards, values : array of shape (n_steps,) or (n_steps, n_envs)
        Episodes follow each other along the first axis.
    next_values : array of that shape
        The value of the state that each step reached, before any reset.
    terminated : array of that shape, optional
        True where the episode ended for good, so that the next value counts as 0.
    truncated : array of that shape, optional
        True where it was only cut off, so that the next value counts. The last step is always cut off.
    gamma, gae_lambda : float

    Returns
    -------
    ndarray of that shape

    Examples
    --------
    >>> from statblitz.policy import generalized_advantages
    >>> generalized_advantages([1, 1], [0, 0], [8, 8], terminated=[1, 0], gamma=0.5)
    array([1., 5.])
    """
    shape, factors = (
        np.shape(rewards),
        (check_float("gamma", gamma, 0, 1), check_float("gae_lambda", gae_lambda, 0, 1)),
    )
    numbers = (
        _steps(rewards, "rewards", shape),
        _steps(values, "values", shape),
        _steps(next_values, "next_values", shape),
    )
    ends = _flags(terminated, "terminated", shape), _flags(truncated, "truncated", shape)
    with native_context() as context:
        return core.generalized_advantages(*numbers, *ends, *factors, context).reshape(shape)


def discounted_returns(
    rewards: ArrayLike,
    *,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
    next_values: ArrayLike | None = None,
    gamma: float = 0.99,
) -> FloatArray:
    """The discounted sum of the rewards from each step to the end of its episode.

    The arguments are those of `generalized_advantages`. Where an episode is cut off, and after the last step,
    ``next_values`` stands in for the rest; by default it is 0.

    Examples
    --------
    >>> from statblitz.policy import discounted_returns
    >>> discounted_returns([1, 1, 1], terminated=[0, 1, 0], next_values=[8, 8, 8], gamma=0.5)
    array([1.5, 1. , 5. ])
    """
    shape = np.shape(rewards)
    zeros, cut = np.zeros(shape), _flags(truncated, "truncated", shape)
    cut[-1:] = True
    rest = zeros if next_values is None else (cut * _steps(next_values, "next_values", shape)).reshape(shape)
    return generalized_advantages(
        rewards, zeros, rest, terminated=terminated, truncated=truncated, gamma=gamma, gae_lambda=1
    )
