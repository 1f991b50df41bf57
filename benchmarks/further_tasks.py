"""More tasks from the suite's data files, to validate the defaults that were tuned on the suite.

`suite._task(name, X, y, source_mask, target_mask, metric)` encodes and subsamples one task.
"""

from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits, make_moons
from sklearn.preprocessing import scale

ADULT_UNUSED_COLUMNS = ["fnlwgt", "education", "native-country"]
BIKE_FEATURES = ["hr", "weathersit", "workingday", "temp", "hum", "windspeed"]


def read_table(suite, name):
    extension = ".csv" if name == "heart_disease" else ".csv.gz"
    table = pd.read_csv(suite.DATA / (name + extension))
    return table.drop_duplicates() if name == "wine_quality" else table


def read_arrays(suite, name):
    return dict(np.load(suite.DATA / f"{name}.npz"))


def get_heart_features(heart):
    """Zero is a sentinel for a missing cholesterol or blood pressure value."""
    return heart.drop(columns=["hospital", "num"]).replace({"chol": 0, "trestbps": 0}, np.nan)


def iter_gas_tasks(suite, batch_pairs):
    gas = read_table(suite, "gas_sensor_drift")
    X = gas.drop(columns=["batch", "gas", "concentration"])
    for source, target in batch_pairs:
        masks = gas.batch == source, gas.batch == target
        yield suite._task(f"gas_{source}_{target}", X, gas.gas, *masks)


def iter_classification_tasks(suite):
    make_task = suite._task
    heart = read_table(suite, "heart_disease")
    pairs = [("cleveland", "switzerland"), ("hungary", "cleveland"), ("hungary", "long_beach")]
    for source, target in pairs:
        masks = heart.hospital == source, heart.hospital == target
        yield make_task(
            f"heart_{source}_{target}", get_heart_features(heart), heart.num > 0, *masks
        )

    wine = read_table(suite, "wine_quality")
    X = wine.drop(columns=["color", "quality"])
    is_red = wine.color == "red"
    yield make_task("wine_white_good", X, wine.quality >= 6, is_red, ~is_red)

    yield from iter_gas_tasks(suite, [(1, 3), (2, 5), (6, 8), (6, 9)])

    adult = read_table(suite, "adult")
    X = adult.drop(columns=["income", "age", *ADULT_UNUSED_COLUMNS])
    yield make_task("adult_older", X, adult.income, adult.age < 30, adult.age >= 45)

    mushroom = read_table(suite, "mushroom")
    X = mushroom.drop(columns=["class", "habitat"])
    is_woods = mushroom.habitat == "d"
    yield make_task("mushroom_open_land", X, mushroom["class"], is_woods, ~is_woods)

    weather = read_table(suite, "weather_nebraska")
    X = weather.drop(columns=["t", "rain"])
    is_cold = weather.temperature < weather.temperature.median()
    yield make_task("weather_warm", X, weather.rain, is_cold, ~is_cold)


def iter_regression_tasks(suite):
    make_task = partial(suite._task, metric="r2")
    wine = read_table(suite, "wine_quality")
    X = wine.drop(columns=["color", "quality"])
    is_red = wine.color == "red"
    yield make_task("wine_red_quality", X, wine.quality, ~is_red, is_red)

    bike = read_table(suite, "bike_sharing")
    X = bike[BIKE_FEATURES].astype({"hr": str, "weathersit": str})
    yield make_task("bike_summer", X, np.log(bike.cnt), bike.season == 1, bike.season == 3)

    housing = read_table(suite, "california_housing")
    X = housing.drop(columns=["longitude", "latitude", "median_house_value"])
    is_north = housing.latitude >= 36
    yield make_task("housing_south", X, np.log(housing.median_house_value), is_north, ~is_north)


def iter_more_classification_tasks(suite):
    """Splits by other columns, and thresholded outputs of the regression tables."""
    make_task = suite._task
    heart = read_table(suite, "heart_disease")
    X = get_heart_features(heart)
    for hospital in ("cleveland", "hungary"):
        is_target = heart.hospital == hospital
        yield make_task(f"heart_rest_{hospital}", X, heart.num > 0, ~is_target, is_target)

    flchain = read_table(suite, "flchain")
    X = flchain[["age", "sex", "kappa", "lambda", "creatinine", "mgus"]]
    is_early = flchain["sample.yr"] < 1997
    yield make_task("flchain_later", X, flchain.death, is_early, ~is_early)

    weather = read_table(suite, "weather_nebraska")
    X = weather.drop(columns=["t", "rain"])
    is_windy = weather.mean_wind_speed > weather.mean_wind_speed.median()
    yield make_task("weather_windy", X, weather.rain, ~is_windy, is_windy)

    adult = read_table(suite, "adult")
    X = adult.drop(columns=["income", *ADULT_UNUSED_COLUMNS])
    is_male = adult.sex == "Male"
    yield make_task("adult_male", X.drop(columns="sex"), adult.income, ~is_male, is_male)
    has_degree = adult["education-num"] >= 13
    yield make_task("adult_degree", X, adult.income, ~has_degree, has_degree)

    bike = read_table(suite, "bike_sharing")
    X = bike[BIKE_FEATURES]
    y = bike.cnt > 142
    yield make_task("bike_busy_autumn", X, y, bike.season == 2, bike.season == 4)
    yield make_task("bike_busy_winter", X, y, bike.season == 3, bike.season == 1)

    housing = read_table(suite, "california_housing")
    X = housing.loc[:, "housing_median_age":"median_income"]
    y = housing.median_house_value > 180_000
    age = housing.housing_median_age
    yield make_task("housing_dear_north", X, y, housing.latitude < 36, housing.latitude >= 36)
    yield make_task("housing_dear_old", X, y, age < 25, age > 35)

    mushroom = read_table(suite, "mushroom")
    for column, source_value in [("bruises", "f"), ("gill-size", "b")]:
        X = mushroom.drop(columns=["class", column])
        is_source = mushroom[column] == source_value
        yield make_task(f"mushroom_{column}", X, mushroom["class"], is_source, ~is_source)

    yield from iter_gas_tasks(suite, [(2, 3), (6, 1), (8, 9)])

    wine = read_table(suite, "wine_quality")
    X = wine.drop(columns=["color", "quality"])
    is_sweet = wine["residual sugar"] > 4
    yield make_task("wine_sweet", X, wine.quality.clip(5, 7), ~is_sweet, is_sweet)


def iter_more_regression_tasks(suite):
    """Other columns as the output."""
    make_task = partial(suite._task, metric="r2")
    gas = read_table(suite, "gas_sensor_drift")
    X = gas.drop(columns=["batch", "concentration"]).astype({"gas": str})
    yield make_task("gas_amount", X, np.log(gas.concentration), gas.batch <= 2, gas.batch == 3)

    weather = read_table(suite, "weather_nebraska")
    X = weather.drop(columns=["t", "dew_point"])
    yield make_task("weather_dew", X, weather.dew_point, weather.t < 4000, weather.t >= 14000)

    flchain = read_table(suite, "flchain")
    X = flchain[["age", "sex", "lambda", "creatinine", "mgus"]]
    y = np.log(flchain.kappa.clip(0.1))
    yield make_task("flchain_kappa", X, y, flchain.age < 65, flchain.age >= 65)

    heart = read_table(suite, "heart_disease").dropna(subset="thalach")
    X = heart.drop(columns=["hospital", "thalach"])
    masks = heart.hospital == "cleveland", heart.hospital == "hungary"
    yield make_task("heart_rate", X, heart.thalach, *masks)

    wine = read_table(suite, "wine_quality")
    X = wine.drop(columns=["color", "alcohol"])
    is_red = wine.color == "red"
    yield make_task("wine_alcohol", X, wine.alcohol, ~is_red, is_red)

    adult = read_table(suite, "adult")
    X = adult.drop(columns=["age", "sex", *ADULT_UNUSED_COLUMNS])
    is_male = adult.sex == "Male"
    yield make_task("adult_age", X, adult.age, is_male, ~is_male)

    bike = read_table(suite, "bike_sharing")
    X = bike[BIKE_FEATURES]
    yield make_task("bike_autumn", X, np.log(bike.cnt), bike.season == 2, bike.season == 4)


def iter_synthetic_shift_tasks(suite):
    """Random halves of one table, with no shift, a label shift, or an affine shift per column."""
    wine = read_table(suite, "wine_quality").query("color == 'white'")
    weather = read_table(suite, "weather_nebraska")[10_000:16_000]
    datasets = {
        "wine": (wine.drop(columns=["color", "quality"]).to_numpy(), wine.quality >= 6),
        "weather": (weather.drop(columns=["t", "rain"]).to_numpy(), weather.rain == 0),
        "digits": load_digits(return_X_y=True),
    }
    for name, (X, y) in datasets.items():
        rng = np.random.default_rng(0)
        y = np.asarray(y, int)
        is_source = rng.random(len(y)) < 0.5
        yield suite._task(f"{name}_same", X, y, is_source, ~is_source)

        is_sampled = rng.random(len(y)) < np.where(y % 2, 0.12, 1)
        yield suite._task(f"{name}_shares", X, y, is_source, ~is_source & is_sampled)

        scales = rng.lognormal(0, 0.5, X.shape[1])
        offsets = rng.normal(0, 1.5, X.shape[1])
        X_shifted = X.mean(axis=0) + (X - X.mean(axis=0)) * scales + offsets * X.std(axis=0)
        X_shifted[is_source] = X[is_source]
        yield suite._task(f"{name}_units", X_shifted, y, is_source, ~is_source)


def iter_wide_unbalanced_tasks(suite):
    """Other pairs of the wide tables. Odd-numbered classes keep a fifth of their target samples."""
    surf_names = "amazon_caltech", "webcam_amazon"
    tasks = [task for task in iter_surf_tasks(suite) if task.name in surf_names]
    arrays = read_arrays(suite, "office_caltech10_googlenet")
    masks = arrays["domain"] == "webcam", arrays["domain"] == "amazon"
    tasks.append(suite._task("googlenet_webcam_amazon", arrays["X"], arrays["y"], *masks))
    fields = next(fields for fields in iter_review_tasks(suite) if fields[0] == "kitchen_dvd")
    reviews = suite.Task(*fields[:6])
    tasks.append(reviews._replace(Xs=reviews.Xs.toarray(), Xt=reviews.Xt.toarray()))
    for task in tasks:
        rng = np.random.default_rng(0)
        is_sampled = rng.random(len(task.yt)) < np.where(task.yt % 2, 0.2, 1)
        yield task._replace(Xt=task.Xt[is_sampled], yt=task.yt[is_sampled])


def iter_review_tasks(suite):
    """The DANN paper's 12 pairs: adapt to the target's training split, score on its test split."""
    arrays = read_arrays(suite, "amazon_reviews")
    components = arrays["data"], arrays["indices"], arrays["indptr"]
    X = sparse.csr_array(components, shape=tuple(arrays["shape"]))
    y = arrays["y"]
    is_train = arrays["split"] == "train"
    for source, target in permutations(np.unique(arrays["domain"]), 2):
        is_source = is_train & (arrays["domain"] == source)
        is_target = arrays["domain"] == target
        is_scored = is_target & ~is_train
        task_data = X[is_source], y[is_source], X[is_scored], y[is_scored]
        yield f"{source}_{target}", "accuracy", *task_data, X[is_target & is_train]


def iter_moons_tasks(suite):
    """The DANN paper's synthetic task: the target is rotated by 35 degrees."""
    angle = np.radians(35)
    rotation = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    X, y = make_moons(300, noise=0.05, random_state=0)
    X_target, y_target = make_moons(300, noise=0.05, random_state=1)
    X_target = (X_target - X_target.mean(axis=0)) @ rotation
    yield "moons", "accuracy", X - X.mean(axis=0), y, X_target, y_target


def iter_surf_tasks(suite):
    """The 12 pairs of Office-Caltech, as histograms that sum to 1."""
    arrays = read_arrays(suite, "office_caltech10_surf")
    X = arrays["X"] / arrays["X"].sum(axis=1, keepdims=True)
    domains = arrays["domain"]
    for source, target in permutations(np.unique(domains), 2):
        yield suite._task(
            f"{source}_{target}", X, arrays["y"], domains == source, domains == target
        )


def iter_standardized_surf_tasks(suite):
    """Each domain is standardized separately, as in the published protocol."""
    for task in iter_surf_tasks(suite):
        yield task._replace(Xs=scale(task.Xs.astype(float)), Xt=scale(task.Xt.astype(float)))


GROUPS = {
    "further": iter_classification_tasks,
    "further_regression": iter_regression_tasks,
    "more": iter_more_classification_tasks,
    "more_regression": iter_more_regression_tasks,
    "planted": iter_synthetic_shift_tasks,
    "wide_unbalanced": iter_wide_unbalanced_tasks,
    "reviews": iter_review_tasks,
    "surf": iter_surf_tasks,
    "surf_standardised": iter_standardized_surf_tasks,
    "moons": iter_moons_tasks,
}
