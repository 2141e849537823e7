"""An attacker changes 1% of the labels: the default fit follows, and a certified one cannot. Saves attack.png."""

import matplotlib.pyplot as plt
import numpy as np

from steadfit import CertifiedRegressor, SteadyRegressor
from steadfit.audit import poison, poisoning_range

random = np.random.default_rng(0)
X = random.random((2000, 1))
y = np.cos(5 * X[:, 0]) + random.normal(0, 0.1, len(X))
attack = poison(X, y, budget=20, estimator=SteadyRegressor(), at=[[0.5]], shift=4, refits=10)

grid = np.linspace(0, 1, 1001)[:, None]
low, high = poisoning_range(CertifiedRegressor(budget=20).fit(X, y), grid, 20)  # from the labels before the attack

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
axes[1].fill_between(grid[:, 0], low, high, color="#1b7f5c", alpha=0.2, linewidth=0, label="proved range")
for ax, model in zip(axes, [SteadyRegressor(), CertifiedRegressor(budget=20)], strict=True):
    before, after = model.fit(X, y).predict(grid), model.fit(X, attack.y).predict(grid)
    print(f"{model} moves by up to {np.abs(after - before).max():.2f}")
    ax.scatter(X, attack.y, s=4, linewidths=0, color="#8a97a5")
    ax.scatter(X[attack.rows], attack.y[attack.rows], s=14, linewidths=0, color="#e2571e", label="20 changed labels")
    ax.plot(grid, after, color="#0b4f9e", label="fit after the attack")
    ax.set(title=repr(model), xlabel="input", xlim=(0.39, 0.61), ylim=(-5.2, 0.4), xticks=[0.4, 0.5, 0.6])
    ax.spines[["top", "right"]].set_visible(False)
axes[0].set_ylabel("label")
axes[1].legend(loc="lower right", fontsize=9)
figure.savefig("attack.png", dpi=130)
