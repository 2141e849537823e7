"""A map of the sea floor from soundings, of which some echoed off fish and one patch off a bed of kelp.

Writes surface.png to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np

from steadfit import SteadyRegressor
from steadfit.views import plot_map

random = np.random.default_rng(0)


def true_depth(place):
    east, north = place.T
    bank = 14 * np.exp(-((east - 650) ** 2 + (north - 500) ** 2) / 180**2)
    return 30 + east / 80 + 4 * np.sin(north / 130) - bank


place = random.uniform(0, [1000, 800], (6000, 2))
depth = true_depth(place) + random.normal(0, 0.3, len(place))
fish = random.random(len(place)) < 0.04
depth[fish] *= random.uniform(0.2, 0.8, fish.sum())
kelp = np.hypot(*(place - [250, 250]).T) < 75
depth[kelp] -= 15

model = SteadyRegressor().fit(place, depth)
error = model.predict(place) - true_depth(place)
print(f"Flagged {model.n_flagged_} rows; {(fish | kelp).sum()} are bad")
print(f"Typical error {np.sqrt(np.mean(error**2)):.2f} m; under the kelp at most {np.abs(error[kelp]).max():.2f} m")
for region in model.suspect_regions_:
    print(f"Survey again from {region.low.round()} to {region.high.round()}: {region.rejected_share:.0%} rejected")
print("Support at the kelp, in open water and off the chart:", model.support([[250, 250], [800, 200], [2000, 0]]))

ax = plot_map(model, place, depth, inputs=["east (m)", "north (m)"], label="depth (m)")
ax.set_aspect("equal")
plt.savefig("surface.png", dpi=130)
