"""Predict miles per gallon from horsepower (data: D. Donoho and E. Ramos, 1982)."""

import sys

import pandas as pd
from vega_datasets import local_data

import scarecrow as sc

seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0

cars = pd.read_json(local_data.cars.filepath)[["Horsepower", "Miles_per_Gallon"]].dropna()
x_train, x_test, y_train, y_test = sc.split(
    cars["Horsepower"], cars["Miles_per_Gallon"], 0.2, seed=seed
)

# The networks apply min-max scaling themselves, so their predictions are in miles per gallon.
scaling = {"scale_inputs": "minmax", "scale_targets": "minmax"}

# Without an activation, any number of layers fits only a straight line.
line = sc.mlp([1, 1, 1], activation="linear", seed=seed, **scaling)
sc.AdamTrainer(epochs=50, rate=0.05, batch_size=32, seed=seed).train(line, x_train, y_train)

curve = sc.mlp([1, 50, 50, 1], activation="sigmoid", seed=seed, **scaling)
sc.AdamTrainer(epochs=300, rate=0.02, schedule=sc.CosineDecay(), seed=seed).train(
    curve, x_train, y_train
)

print("horsepower   line  curve")
for horsepower in (50, 100, 150, 200):
    straight, bent = line.predict([horsepower]).item(), curve.predict([horsepower]).item()
    print(f"{horsepower:10} {straight:6.1f} {bent:6.1f}")

line_rmse = line.evaluate(x_test, y_test)["rmse"]
curve_rmse = curve.evaluate(x_test, y_test)["rmse"]
print(f"RMSE on held-out cars: line {line_rmse:.2f} mpg, curve {curve_rmse:.2f} mpg")

ax = sc.plot.fitted_curve(line, x_train, y_train, label="line")
sc.plot.fitted_curve(curve, x_train, label="curve", ax=ax)
ax.figure.savefig("cars.png")
