"""The search for points of zero gradient, by eigenvector following.

Newton's step goes uphill along the Hessian's negative eigenvectors and downhill along the others, so saddles
attract it as minima do. But where an eigenvalue passes through 0 while the gradient along it does not, the
step flips back and forth, and in many dimensions nearly every search is caught at such a place. Minimising
the gradient's norm stops at the same places.

So after some free steps, the number of directions that a search climbs may only fall. A direction that has
once turned positive is descended from then on, which carries the search past the flip. One that stalls even
so gives up more directions, until at worst it is a minimisation.
"""

from statblitz._torch.library import Tensor, torch
from statblitz.neural._derivatives import Loss, hessian

#: An eigenvalue is 0 within this share of the largest in size.
ZERO = 1e-7
_FREE_STEPS, _PATIENCE = 20, 15
#: The relative error of the predicted gradient that steps aim at, and that at which one is retried.
_AIM, _REFUSED, _TRIES = 2.0, 6.0, 8


def _step(
    loss: Loss, points: Tensor, slopes: Tensor, values: Tensor, vectors: Tensor, climbs: Tensor, radii: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the new points and trust radii. Each search climbs along its lowest ``climbs`` eigenvectors."""
    along, sizes = (slopes[:, None] @ vectors)[:, 0], values.abs()
    signs = torch.where(torch.arange(points.shape[1], device=points.device) < climbs[:, None], 1, -1)
    # The least damping is in proportion to the gradient, so that convergence is fast beside flat directions.
    reach = slopes.norm(dim=1) / radii
    powers = torch.logspace(-9, 0, 55, dtype=points.dtype, device=points.device)
    dampings = reach[:, None] * powers
    lengths = (along[:, None] / (sizes[:, None] + dampings[..., None])).norm(dim=2)
    moved, radii, todo = points.clone(), radii.clone(), torch.arange(len(points), device=points.device)
    before = torch.vmap(loss)(points)
    for _ in range(_TRIES):
        place = (lengths[todo] > radii[todo, None]).sum(1).clamp(max=len(powers) - 1)
        curvatures = sizes[todo] + dampings[todo, place][:, None]
        steps = signs[todo] * along[todo] / curvatures
        steps *= (radii[todo] / steps.norm(dim=1)).clamp(max=1)[:, None]
        trials = points[todo] + (vectors[todo] @ steps[..., None])[..., 0]
        new_slopes, after = torch.vmap(torch.func.grad_and_value(loss))(trials)
        # Errors in stiff directions matter little, since the next step undoes them cheaply.
        errors = (new_slopes[:, None] @ vectors[todo])[:, 0] - along[todo] - values[todo] * steps
        ratios = ((errors.square() / curvatures).sum(1) / (along[todo].square() / curvatures).sum(1)).sqrt()
        rises = (climbs[todo] == 0) & (after > before[todo] + 1e-12 * before[todo].abs())
        is_good = (ratios < _REFUSED) & ~rises
        moved[todo[is_good]] = trials[is_good]
        radii[todo] = steps.norm(dim=1) * torch.where(is_good, (_AIM / ratios).sqrt().clamp(0.5, 2), 0.5)
        if not len(todo := todo[~is_good]):
            break
    return moved, radii


def search(
    loss: Loss, starts: Tensor, scale: float, max_index: int, max_iter: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the points that converged, their losses and their spectra."""
    slopes_at, hessians_at = torch.vmap(torch.func.grad(loss)), torch.vmap(hessian(loss))
    points, spectra = starts.clone(), torch.zeros_like(starts)
    radii, least = (torch.full_like(starts[:, 0], value) for value in (scale / 2, torch.inf))
    active = torch.arange(len(starts), device=starts.device)
    caps, waits = torch.full_like(active, max_index), torch.zeros_like(active)
    converged = torch.zeros_like(active, dtype=torch.bool)
    for iteration in range(max_iter):
        slopes = slopes_at(points[active])
        values, vectors = torch.linalg.eigh(hessians_at(points[active]).nan_to_num(0, 0, 0))
        norms, largest = slopes.norm(dim=1), values.abs().amax(1)
        index, is_flat = (values < -ZERO * largest[:, None]).sum(1), norms <= 1e-12 * scale * largest
        spectra[active], converged[active] = values, is_flat & (index <= max_index)
        climbs = torch.minimum(index, caps[active])
        if iteration >= _FREE_STEPS:
            has_news = (norms < least[active] / 2) | (climbs < caps[active])
            has_stalled = ~has_news & (waits[active] >= _PATIENCE)
            caps[active] = climbs = torch.where(has_stalled, 7 * climbs // 8, climbs)
            least[active] = torch.where(has_news | has_stalled, norms, least[active])
            waits[active] = torch.where(has_news | has_stalled, 0, waits[active] + 1)
        going = ~converged[active] & (norms > 0) & norms.isfinite() & (radii[active] > 1e-15 * scale)
        if not len(active := active[going]):
            break
        state = (
            slopes[going],
            values[going],
            vectors[going],
            climbs[going],
            radii[active].clamp(max=4 * scale),
        )
        points[active], radii[active] = _step(loss, points[active], *state)
    return points[converged], torch.vmap(loss)(points)[converged], spectra[converged]
