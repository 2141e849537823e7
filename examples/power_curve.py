"""A wind turbine's power curve from a year of readings with outages and curtailment; then a new month is screened.

Writes power_curve.png and power_curve.steadfit to the current folder.
"""

from collections import Counter

import matplotlib.pyplot as plt
import numpy as np

from steadfit import SteadyRegressor, load, save
from steadfit.views import plot_curve

RATED_KW = 2000
random = np.random.default_rng(0)


def true_power(wind):
    return RATED_KW / (1 + np.exp(-(wind - 8.5) / 1.2))


def readings(days):
    """Made-up hourly wind speed and power of a healthy turbine, and the day of each reading."""
    wind = 8 * random.weibull(2.2, 24 * days)
    power = true_power(wind + random.normal(0, 0.25, len(wind))) + random.normal(0, 12, len(wind))
    return wind[:, None], power, np.arange(len(wind)) // 24


wind, power, day = readings(365)
power[(day >= 40) & (day < 65)] = 0  # an outage
curtailed = (day >= 200) & (day < 230) & (power > 900)  # the grid operator caps the output
power[curtailed] = random.normal(900, 8, curtailed.sum())

# What a turbine engineer knows: faults only lose power.
model = SteadyRegressor(outliers="below").fit(wind, power)
print(f"Flagged {model.n_flagged_:,} of {model.n_rows_:,} rows")

speeds = np.array([[5.0], [8.0], [11.0], [14.0]])
for speed, fitted in zip(speeds[:, 0], model.predict(speeds), strict=True):
    print(f"{speed:4.0f} m/s: {fitted:6.0f} kW (truth {true_power(speed):6.0f})")

plot_curve(model, wind, power, inputs=["wind speed (m/s)"], label="power (kW)")
plt.savefig("power_curve.png", dpi=130)
save(model, "power_curve.steadfit")

# Later, and perhaps on another machine: judge a new month, in which the blades ice up for three days.
wind, power, day = readings(30)
power[(day >= 10) & (day < 13)] *= 0.6
rows = load("power_curve.steadfit").screen(wind, power)
print("Reasons in the new month:", dict(Counter(rows.reason[rows.flagged].tolist())))
print("Days with over a quarter flagged:", np.flatnonzero(np.bincount(day, rows.flagged) > 6).tolist())
print(f"Energy lost: {(rows.expected - power)[rows.flagged].sum() / 1000:.1f} MWh")
