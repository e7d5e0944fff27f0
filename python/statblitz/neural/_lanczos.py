"""The Lanczos recurrence, which serves both the ends of a spectrum and its density."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal

from statblitz._base.typing import FloatArray
from statblitz._runtime.memory import require_memory


class Lanczos:
    """Iterating takes steps, with full reorthogonalisation, until ``max_steps`` or an invariant subspace."""

    def __init__(
        self, multiply: Callable[[FloatArray], FloatArray], start: FloatArray, max_steps: int
    ) -> None:
        room = min(max_steps, len(start))
        require_memory(8 * room * len(start), f"A Lanczos basis of {room} vectors", "Take fewer steps.")
        self._multiply, self.basis = multiply, np.empty((room, len(start)))
        self._next = start / np.linalg.norm(start)
        self._diagonal: list[float] = []
        self._couplings: list[float] = []

    def __iter__(self) -> Iterator[int]:
        for step in range(len(self.basis)):
            self.basis[step] = self._next
            known, image = self.basis[: step + 1], self._multiply(self._next)
            self._diagonal.append(float(self._next @ image))
            for _ in range(2):
                image = image - (known @ image) @ known
            self._couplings.append(norm := float(np.linalg.norm(image)))
            yield step
            if norm <= 1e-13 * max(*map(abs, self._diagonal), *self._couplings):
                return
            self._next = image / norm

    def ritz(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Ritz values in ascending order, their vectors' coordinates in the basis, and their residuals."""
        values, vectors = eigh_tridiagonal(self._diagonal, self._couplings[:-1])
        return values, vectors, np.abs(self._couplings[-1] * vectors[-1])
