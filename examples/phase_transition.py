"""Map how many non-zeros two methods recover from how many measurements, beside the ℓ1 theory.

    python examples/phase_transition.py    # writes phase_transition.png

The matrices and the vectors are always simulated.
"""

import numpy as np
from matplotlib.figure import Figure

from siglearn.sparse import BasisPursuit, OrthogonalMatchingPursuit, phase_transition

methods = {
    "Basis pursuit": BasisPursuit(),
    "Orthogonal matching pursuit": OrthogonalMatchingPursuit(),
}
figure = Figure(figsize=(10, 4.2), layout="constrained")
for ax, (name, method) in zip(figure.subplots(1, 2), methods.items(), strict=True):
    found = phase_transition(method, 80, n_trials=5, amplitudes="sign", random_state=0)
    measured, theory = (np.interp(0.5, found.undersampling, curve) for curve in found[-2:])
    print(f"{name}, non-zeros a measurement at n/p = 0.5: {measured:.2f} (ℓ1 theory {theory:.2f})")

    cells = ax.pcolormesh(found.undersampling, found.sparsity, found.success.T, cmap="Blues_r")
    ax.plot(found.undersampling, found.boundary, "o-", color="tab:orange", label="Half succeed")
    ax.plot(found.undersampling, found.l1_boundary, "--", color="tab:red", label="ℓ1 theory")
    ax.set(title=name, xlabel="Measurements / unknowns", ylabel="Non-zeros / measurements")
    ax.legend(loc="upper left")
figure.colorbar(cells, label="Share recovered")
figure.savefig("phase_transition.png")
