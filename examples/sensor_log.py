"""Ten weeks of a building's hourly load, with a dead meter and a pump left on; then the next week is screened.

Writes sensor_log.png and sensor_log_components.png to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from scipy.signal import lfilter

from steadfit import SteadyRegressor
from steadfit.views import plot_components, plot_curve

random = np.random.default_rng(0)
hour = np.arange(11 * 7 * 24)
day, time = hour / 24, np.datetime64("2024-03-04T00", "ms") + hour * np.timedelta64(1, "h")
routine = 80 + 0.1 * day + 25 * np.exp(-(((hour % 24 - 13) / 4.5) ** 2)) - 9 * (1 + np.cos(2 * np.pi * (day - 6) / 7))
weather = lfilter([1], [1, -0.9], random.normal(0, 0.8, len(hour)))  # noise that lasts for about ten hours
load = routine + weather + random.normal(0, 1, len(hour))
healthy = load.copy()
load[(day >= 21) & (day < 28)] = 0  # the meter is dead for a week
load[(day >= 50) & (day < 51.5)] += 30  # a pump is left on
load[(day >= 73) & (day < 73.5)] += 30  # and again, in the week to come

log = pl.DataFrame({"time": time, "kW": load})
past, coming = log[: 10 * 7 * 24], log[10 * 7 * 24 :]
model = SteadyRegressor().fit(past[["time"]], past["kW"])
print("Seasons, in hours:", [round(period / 3600, 1) for period in model.seasons_])
print("Components:", ", ".join(model.components(past[["time"]])))

for title, rows in {"Ten weeks": past, "The next week": coming}.items():
    print(title)
    events = model.events(rows[["time"]], rows["kW"])
    for event in sorted(events, key=lambda event: -abs(event.excess))[:3]:
        print(f"  {event.start} to {event.end}: {event.excess:+,.0f} kWh ({event.reason})")
print(f"In truth the dead meter missed {healthy[load == 0].sum():,.0f} kWh, and the pump used 1,080 and then 360.")

plot_curve(model, past[["time"]], past["kW"], ax=plt.figure(figsize=(10, 4.2), layout="constrained").subplots())
plt.savefig("sensor_log.png", dpi=100)
plot_components(model, past[["time"]], past["kW"])
plt.savefig("sensor_log_components.png", dpi=100)
