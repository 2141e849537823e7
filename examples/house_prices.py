"""A table with a text column, holes and typing errors, and what each input adds to a price. Saves house_prices.png."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

from steadfit import SteadyRegressor
from steadfit.views import plot_components

random = np.random.default_rng(0)
area, age = random.uniform(30, 200, 2000), random.uniform(0, 80, 2000)
district, heating = random.choice(["harbour", "hill", "old town"], 2000), random.choice([11, 12, 40], 2000)
price = 2 * area + 60 * np.exp(-age / 20) + 50 * (district == "hill") - 20 * (heating == 12)
price += random.normal(0, 0.08 * area)
price[:40] *= 10  # typing errors
age[random.random(2000) < 0.1] = np.nan
X = pl.DataFrame({"area": area, "age": age, "district": district, "heating": heating})

model = SteadyRegressor(categorical=["heating"]).fit(X, price)
flagged = ~model.inlier_mask_
print(f"Flagged {flagged[:40].sum()} of the 40 typing errors, and {flagged[40:].sum()} other rows")

figure, axes = plt.subplots(2, 2, figsize=(8, 5.2), layout="constrained")
plot_components(model, X, price, ax=axes.ravel(), label="price")
figure.savefig("house_prices.png", dpi=130)
