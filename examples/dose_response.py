"""Root length against a herbicide's dose, from 21 plants, and the dose of half effect. Saves dose_response.png."""

import matplotlib.pyplot as plt
import numpy as np

from steadfit import SteadyRegressor

random = np.random.default_rng(0)
dose = np.repeat([0, 0.94, 1.88, 3.75, 7.5, 15, 30], 3)
length = 0.5 + 7.3 / (1 + (dose / 3) ** 3) + random.normal(0, 0.4, len(dose))
assay = SteadyRegressor(monotone=-1, bounds=(0, None)).fit(dose[:, None], length)

half = assay.predict([[0], [30]]).mean()
(estimate,), (low,), (high,) = assay.invert([half], kind="curve")
print(f"The dose of half effect is {estimate:.2f} ({low:.2f} to {high:.2f}); the truth is 3.")

doses = np.linspace(0, 30, 1501)
figure, ax = plt.subplots(figsize=(8, 4.2), layout="constrained")
ax.fill_between(doses, *assay.predict_interval(doses[:, None], kind="curve"), color="#dbe9f7", label="95% band")
ax.plot(doses, assay.predict(doses[:, None]), color="#0b4f9e", label="fit")
ax.scatter(dose, length, s=18, color="#66788a", zorder=3, label="plants")
ax.errorbar(estimate, half, xerr=[[estimate - low], [high - estimate]], fmt="o", color="#e2571e", label="half effect")
ax.set_xscale("symlog", linthresh=1, linscale=0.3)
ax.set_xticks([0, 1, 2, 4, 8, 15, 30], ["0", "1", "2", "4", "8", "15", "30"])
ax.set(xlabel="dose", ylabel="root length (cm)", xlim=(-0.2, 33))
ax.spines[["top", "right"]].set_visible(False)
ax.legend()
figure.savefig("dose_response.png", dpi=130)
