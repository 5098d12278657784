"""Listen straight ahead with a line of sensors, and null whatever comes from the side.

    python examples/beamforming.py [TABLE]    # writes beamforming.png

TABLE has one column for each sensor, half a wavelength apart, and a complex snapshot in each row.
Without it, ten sensors and two jammers are simulated.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.io import read_table
from siglearn.linear import MVDRBeamformer, steering_vector

if sys.argv[1:]:
    X = np.column_stack(list(read_table(sys.argv[1]).values()))
else:
    rng = np.random.default_rng(0)
    sources = [1, 10, 10] * rng.standard_normal((2000, 6)).view(complex)
    X = sources @ steering_vector(10, np.radians([90, 73, 125]))
    X += rng.standard_normal((2000, 20)).view(complex)

look = steering_vector(X.shape[1], np.pi / 2)
adapted = MVDRBeamformer(look, diagonal_loading=1e-3).fit(X)
plain = MVDRBeamformer.from_covariance(np.eye(len(look)), steering=look)  # delay and sum

ratio = np.var(plain.predict(X)) / np.var(adapted.predict(X))
print(f"Output power below delay and sum: {10 * np.log10(ratio):.1f} dB")

degrees = np.linspace(0, 180, 721)
patterns = {
    "MVDR": adapted.beampattern(np.radians(degrees)),
    "Delay and sum": plain.beampattern(np.radians(degrees)),
}
figure = plot.curves(patterns, degrees, xlabel="Angle (°)", ylabel="Gain (dB)", ylim=(-70, 5))
figure.savefig("beamforming.png")
