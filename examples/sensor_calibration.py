"""Calibrates a thermistor against a reference thermometer, and exports a lookup table for the device.

The log holds error codes, spikes, and one run in which the reference was out of the bath.
Writes calibration.png and calibration.csv to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np

from steadfit import SteadyRegressor
from steadfit.views import plot_curve, plot_residuals

random = np.random.default_rng(0)


def true_celsius(counts):
    """A thermistor in a voltage divider, read by a 12-bit converter."""
    return 1 / (1 / 298.15 + np.log((4095 - counts) / counts) / 3950) - 273.15


run = np.repeat(np.arange(12), 100)
counts = random.integers(400, 3700, len(run)).astype(float)
celsius = true_celsius(counts) + random.normal(0, 0.15, len(run))
celsius[run == 7] -= 6
celsius[random.choice(len(run), 25)] += random.normal(0, 12, 25)
celsius[random.choice(len(run), 20)] = -999
X = counts[:, None]

# The response can only rise, and a reading outside the calibrated range should not get an answer.
model = SteadyRegressor(monotone=1, extrapolate="nan").fit(X, celsius, groups=run)
print(f"Noise {model.noise_:.2f} °C; flagged rows per run: {np.bincount(run[~model.inlier_mask_]).tolist()}")

table = np.arange(512, 3585, 64.0)[:, None]
fitted, slope = model.predict(table), model.gradient(table)[:, 0]
low, high = model.predict_interval(table, kind="curve")
print(f"Largest error of the table: {np.abs(fitted - true_celsius(table[:, 0])).max():.2f} °C")
print(f"One count is {slope.min():.3f} to {slope.max():.3f} °C")
print("At 4000 counts:", model.predict([[4000]])[0], model.support([[4000]])[0])
columns = np.column_stack([table, fitted, low, high])
np.savetxt("calibration.csv", columns, fmt="%.6g", delimiter=",", header="counts,celsius,low,high", comments="")

figure, (top, bottom) = plt.subplots(2, figsize=(8, 8), height_ratios=[3, 2], layout="constrained")
plot_curve(model, X, celsius, ax=top, groups=run, inputs=["converter counts"], label="reference (°C)")
plot_residuals(model, X, celsius, ax=bottom, groups=run, by_row=True)
figure.savefig("calibration.png", dpi=130)
