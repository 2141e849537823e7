"""Robust lowess and steadfit on a turbine that stood still for most readings at 12 to 14 m/s. Saves lowess.png.

It needs statsmodels.
"""

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess

from steadfit import SteadyRegressor

random = np.random.default_rng(0)
wind = np.sort(random.uniform(1, 20, 2000))
load = 1 / (1 + np.exp((8.5 - wind) / 1.25))
truth = 2000 * load
power = truth + random.normal(0, 20 + 200 * load * (1 - load))
stopped = (wind > 12) & (wind < 14) & (random.random(len(wind)) < 0.7)
garbled = random.random(len(wind)) < 0.04
power[stopped] = random.normal(0, 15, stopped.sum())
power[garbled] = random.uniform(0, 2400, garbled.sum())

by_lowess = lowess(power, wind, frac=0.1, it=3, return_sorted=False)
model = SteadyRegressor().fit(wind[:, None], power)
by_steadfit, flagged = model.predict(wind[:, None]), ~model.inlier_mask_

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
left.scatter(wind, power, s=5, linewidths=0, color="#8a97a5")
right.scatter(wind[~flagged], power[~flagged], s=5, linewidths=0, color="#8a97a5", label="trusted")
right.scatter(wind[flagged], power[flagged], s=7, linewidths=0, color="#e2571e", label="flagged")
for ax, title, fit in (left, "Robust lowess, span 0.1", by_lowess), (right, "steadfit, no settings", by_steadfit):
    print(f"{title}: at worst {np.abs(fit - truth).max():,.0f} kW from the truth")
    ax.plot(wind, fit, color="#0b4f9e", linewidth=2)
    ax.set(title=title, xlabel="wind speed (m/s)", xticks=range(0, 21, 5))
    ax.spines[["top", "right"]].set_visible(False)
left.set_ylabel("power (kW)")
right.legend(loc="center right", markerscale=2.5, framealpha=1)
figure.savefig("lowess.png", dpi=130)
