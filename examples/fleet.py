"""Keeps watch over the inverters of a solar plant: a fit on history, a new month with two faults, and a refit.

Writes fleet.png to the current folder. docs/guides/fleet.md does the same on the command line.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from steadfit import SteadyRegressor

random = np.random.default_rng(0)
INPUTS = ["sun", "temperature"]


def readings(first_day, days):
    """Made-up readings of four healthy inverters, every 15 minutes from 7:00 to 17:00."""
    time = pd.date_range(first_day, periods=96 * days, freq="15min")
    time = time[(time.hour >= 7) & (time.hour < 17)]
    sun = np.sin(np.pi * (time.hour + time.minute / 60 - 6.5) / 11).to_numpy() * random.uniform(0.4, 1, len(time))
    weather = pd.DataFrame({"time": time, "sun": sun, "temperature": 15 + 25 * sun + random.normal(0, 4, len(time))})
    rows = pd.concat([weather.assign(inverter=name) for name in "ABCD"], ignore_index=True)
    efficiency = (1 - 0.004 * (rows["temperature"] - 25)) * random.normal(1, 0.03, len(rows))
    return rows.assign(kW=100 * rows["sun"] * efficiency)


history = readings("2025-03-01", 92)
models = {name: SteadyRegressor().fit(rows[INPUTS], rows["kW"]) for name, rows in history.groupby("inverter")}

june = readings("2025-06-01", 30)
june.loc[(june["inverter"] == "B") & (june["time"] >= "2025-06-12"), "kW"] *= 0.5  # half its strings are down
june.loc[(june["inverter"] == "D") & june["time"].between("2025-06-18", "2025-06-24"), "kW"] *= 0.95  # dust

figure, axes = plt.subplots(4, figsize=(9, 7), sharex=True, sharey=True, layout="constrained")
for ax, (name, rows) in zip(axes, june.groupby("inverter"), strict=True):
    X, kW, time = rows[INPUTS], rows["kW"], rows["time"]
    found = models[name].screen(X, kW, time=time)
    print(f"Inverter {name}: {found.flagged.mean():.1%} flagged")
    for event in models[name].events(X, kW, time=time):
        print(f"  {event.start} to {event.end}: {event.reason}, {event.excess:+,.0f} kWh")

    # The refit takes in June, but not the rows that the trusted model rejects.
    both = pd.concat([history[history["inverter"] == name], rows])
    refit = SteadyRegressor(like=models[name]).fit(both[INPUTS], both["kW"], time=both["time"])
    print(f"  The refit leaves out {refit.n_left_out_} rows, and moves by {refit.moved_:.2f} kW")

    ax.scatter(time, kW / found.expected, s=4, c=np.where(found.flagged, "tab:red", "0.6"))
    ax.set_title(f"Inverter {name}", loc="left")
figure.supylabel("output over expected; flagged rows are red")
figure.autofmt_xdate()
figure.savefig("fleet.png", dpi=130)
