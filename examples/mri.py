"""Recover an image from 17 radial lines of its spectrum, as a fast MRI scan would measure them.

    python examples/mri.py [IMAGE]    # writes mri.png

Without IMAGE, it takes a simulated head. The scan is always simulated. The fewer edges an image
has, the better it comes back.
"""

import sys

import numpy as np
from PIL import Image

from siglearn import plot
from siglearn.datasets import make_phantom
from siglearn.operators import sensing_operator
from siglearn.sparse import restore_total_variation

truth = make_phantom(256)
if sys.argv[1:]:
    truth = np.asarray(Image.open(sys.argv[1]).convert("F").resize((256, 256)), float)
    truth /= truth.max()

scanner = sensing_operator("radial", truth.shape, n_lines=17)
samples = scanner @ truth.ravel()
print(f"Spectrum measured: {100 * samples.size / truth.size:.1f}%")

images = {
    "Zero filling": (scanner.H @ samples).real.reshape(truth.shape),
    "Total variation": restore_total_variation(samples, epsilon=0, operator=scanner, real=True).x,
}
for name, image in images.items():
    print(f"{name} error: {np.linalg.norm(image - truth) / np.linalg.norm(truth):.3f}")

measured = np.fft.fftshift(scanner.mask)
plot.images({"Truth": truth, "Frequencies measured": measured} | images).savefig("mri.png", dpi=150)
