"""The baseline under a spectrum's peaks, and a star's light over a planet's transits. Saves baseline.png."""

import matplotlib.pyplot as plt
import numpy as np

from steadfit import baseline

rng = np.random.default_rng(0)

shift = np.linspace(200, 1800, 1600)
bands = [(420, 6, 900), (610, 9, 500), (1080, 55, 1200), (1450, 12, 700), (1490, 8, 400)]  # place, width, height
glow = 600 + 1500 * np.exp(-shift / 900)
counts = rng.poisson(glow + sum(top * np.exp(-0.5 * ((shift - at) / width) ** 2) for at, width, top in bands))
under = baseline(shift, counts, peaks="above")
print(f"The broad band is {(counts - under)[np.abs(shift - 1080) < 5].mean():.0f} counts high; the truth is 1200.")

days = np.arange(0, 20, 1 / 360)
transit = np.abs(days % 3.7 - 2) < 0.07
spots = 1 + 1e-3 * np.sin(1.3 * days) + 4e-4 * np.sin(2.9 * days)
flux = spots * (1 - 5e-4 * transit) + rng.normal(0, 2e-4, len(days))
over = baseline(days, flux, peaks="below")
print(f"The transits are {1e6 * (1 - (flux / over)[transit].mean()):.0f} ppm deep; the truth is 500.")

figure, axes = plt.subplots(2, 2, figsize=(11, 5.2), sharex="col", layout="constrained")
panels = [
    (shift, counts, under, counts - under, "Raman shift (1/cm)", "Counts", "Counts less baseline"),
    (days, flux, over, 1e6 * (flux / over - 1), "Days", "Flux", "Flux over baseline (ppm)"),
]
for (top, bottom), (x, y, curve, signal, x_name, y_name, signal_name) in zip(axes.T, panels, strict=True):
    top.scatter(x, y, s=3, linewidths=0, color="#8a97a5")
    top.plot(x, curve, color="#0b4f9e")
    top.set_ylabel(y_name)
    bottom.scatter(x, signal, s=3, linewidths=0, color="#8a97a5")
    bottom.axhline(0, color="#0b4f9e")
    bottom.set(xlabel=x_name, ylabel=signal_name)
figure.savefig("baseline.png", dpi=100)
