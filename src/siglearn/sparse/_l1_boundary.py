"""Where ℓ1 recovery starts to fail, for large matrices of independent Gaussian entries."""

import math

from scipy.optimize import minimize_scalar


def l1_boundary(undersampling: float, is_complex: bool = False) -> tuple[float, float]:
    """The greatest k/n that is recovered at this n/p, and the threshold that attains it.

    ρ = max over τ of (1 − M/δ) / (1 + τ² − M), where M is the mean square that soft thresholding
    at τ leaves of Gaussian noise of unit power.
    """
    if undersampling >= 1:
        return 1.0, 0.0

    def loss(tau: float) -> float:
        if is_complex:
            risk = math.exp(-(tau**2)) - math.sqrt(math.pi) * tau * math.erfc(tau)
        else:
            density = math.exp(-(tau**2) / 2) / math.sqrt(2 * math.pi)
            risk = (1 + tau**2) * math.erfc(tau / math.sqrt(2)) - 2 * tau * density
        return (risk / undersampling - 1) / (1 + tau**2 - risk)

    best = minimize_scalar(loss, bounds=(1e-6, 10), method="bounded", options={"xatol": 1e-9})
    return -float(best.fun), float(best.x)
