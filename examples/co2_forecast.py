"""Forecast eight years of carbon dioxide with a Gaussian process, and check its band.

    python examples/co2_forecast.py [TABLE]    # writes co2_forecast.png

TABLE has dates as YYYYMMDD and then readings, as the Mauna Loa record does. Without it, a like
series is simulated. A Gaussian kernel for the trend would fit as well, but it takes the trend for
so smooth that its forecasts are too sure.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.bayes import GaussianProcessRegressor
from siglearn.io import read_table
from siglearn.kernels import Gaussian, Matern, Periodic

if sys.argv[1:]:
    dates, readings, *_ = read_table(sys.argv[1]).values()
    dates, readings = dates[~np.isnan(readings)], readings[~np.isnan(readings)]
    years, month = np.unique(dates // 10_000 + (dates // 100 % 100 - 0.5) / 12, return_inverse=True)
    co2 = np.bincount(month, readings) / np.bincount(month)
else:
    rng, years = np.random.default_rng(1), np.arange(1970, 2002, 1 / 12)
    growth = 0.11 + np.cumsum(rng.normal(0, 0.003, len(years)))
    co2 = 325 + np.cumsum(growth) + 3 * np.sin(2 * np.pi * years) + rng.normal(0, 0.3, len(years))

trend, season, weather = Matern(nu=1.5), Gaussian() * Periodic(1), Matern(nu=0.5)
past = years <= years[-1] - 8
model = GaussianProcessRegressor(trend + season + weather, fixed=["period"])
model.fit(years[past, None], co2[past])
mean, std = model.predict(years[:, None], return_std=True, include_noise=True)
errors = (co2 - mean)[~past]
print(f"Share of the last eight years in the band: {np.mean(abs(errors) < 2 * std[~past]):.2f}")
print(f"RMS error of the forecast: {np.sqrt(np.mean(errors**2)):.1f} ppm")

shown = years > years[-1] - 20
figure = plot.estimate(
    mean[shown], std[shown], years[shown], data=co2[shown], xlabel="Year", ylabel="CO₂ (ppm)"
)
figure.axes[0].axvline(years[past][-1], color="black", linestyle="--")
figure.suptitle(f"{'Monthly' if sys.argv[1:] else 'Simulated'} CO₂, forecast from the dashed line")
figure.savefig("co2_forecast.png")
