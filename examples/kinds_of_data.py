"""Four faults that the default fit rejects, and four honest shapes that it keeps. Saves kinds.png."""

import matplotlib.pyplot as plt
import numpy as np

from steadfit import SteadyRegressor

rng = np.random.default_rng(0)
x, chance = np.sort(rng.random(2000)), rng.random(2000)
noise = rng.normal(0, 0.1, 2000)
wave = np.sin(6 * x) + noise

panels = {
    "A block, behind cliffs": wave + 1.5 * (np.abs(x - 0.55) < 0.05),
    "A local majority": wave - 2 * ((np.abs(x - 0.3) < 0.1) & (chance < 0.75)),
    "A stuck value": np.where(chance < 0.3, 0.3, wave),
    "A second curve": np.where(chance < 0.3, 0.3 * wave - 0.2, wave),
    "A narrow peak": x + 4 * np.exp(-(((x - 0.4) / 0.015) ** 2)) + noise,
    "A jump": x + 2 * (x > 0.6) + noise,
    "A floor that the curve reaches": np.maximum(wave, -0.3),
    "Skewed noise": rng.exponential(1.5 + np.sin(6 * x)),
}
figure, axes = plt.subplots(2, 4, figsize=(12, 5.2), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
for ax, (title, y) in zip(axes.flat, panels.items(), strict=True):
    model = SteadyRegressor().fit(x[:, None], y)
    ax.scatter(x, y, s=3, linewidths=0, c=np.where(model.inlier_mask_, "#8a97a5", "#e2571e"))
    ax.plot(x, model.predict(x[:, None]), color="#0b4f9e")
    ax.set_title(title, fontsize=11)
axes[0, 0].set_ylabel("Rejected (orange)")
axes[1, 0].set_ylabel("Kept")
figure.savefig("kinds.png", dpi=110)
