"""Equivalent tables give the same model, and an invalid column gives an error that names it."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ShiftedData, make_small_estimator
from hypothesis import given, settings
from hypothesis import strategies as st

import skda

MODELS = [
    make_small_estimator(skda.DANNClassifier, optimizer="sgd"),
    make_small_estimator(skda.DeepCORALRegressor, optimizer="sgd"),
    make_small_estimator(skda.CORALClassifier),
    make_small_estimator(skda.KMMRegressor),
]


@st.composite
def draw_shifted_frames(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=100).round(2) + np.repeat([0, 0.5], [60, 40]),
            "count": rng.poisson(4, 100),
            "kind": rng.choice(["red", "green", "blue"], 100).astype(object),
            "flag": rng.random(100) < 0.4,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=100), "D"),
        }
    )
    y = (frame["size"] + (frame.kind == "red") > 0.3).to_numpy(int)
    for name in sorted(draw(st.sets(st.sampled_from(["size", "count", "kind", "day"])))):
        frame[name] = frame[name].where(rng.random(100) < 0.85)
    if draw(st.booleans()):
        frame.loc[draw(st.integers(0, 99)), "size"] = 1e9
    return ShiftedData(frame[:60], y[:60], frame[60:], y[60:])


def make_round_trip(write, read):
    def write_and_read(frame):
        buffer = io.BytesIO()
        write(frame, buffer)
        return read(io.BytesIO(buffer.getvalue()))

    return write_and_read


# Representations of the same data. The source and the target may use different ones.
CONVERTERS = [
    lambda frame: frame,
    lambda frame: frame.convert_dtypes(),
    lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    lambda frame: frame.astype(object),
    lambda frame: frame.astype({"kind": "category", "flag": int, "count": "float32"}),
    lambda frame: frame.assign(kind=pd.Categorical(frame.kind, ["unused", "red", "green", "blue"])),
    lambda frame: frame.assign(day=frame.day.dt.as_unit("s").dt.tz_localize("UTC")),
    lambda frame: frame.assign(day=frame.day.dt.date),
    lambda frame: frame.set_axis(["duplicate"] * len(frame)),
    lambda frame: frame.set_axis(
        pd.MultiIndex.from_arrays([frame.flag, np.arange(len(frame))[::-1]])
    ),
    make_round_trip(lambda frame, buffer: frame.to_csv(buffer, index=False), pd.read_csv),
    make_round_trip(lambda frame, buffer: frame.to_parquet(buffer, index=False), pl.read_parquet),
]


@settings(max_examples=100)
@given(
    shift=draw_shifted_frames(),
    model=st.sampled_from(MODELS),
    convert_source=st.sampled_from(CONVERTERS),
    convert_target=st.sampled_from(CONVERTERS),
    column_order=st.permutations(range(5)),
    scale_and_offset=st.sampled_from([(1, 0), (1e-8, 0), (1e8, 0), (1, 1e6), (3, -7)]),
    has_id_column=st.booleans(),
)
def test_equivalent_tables_give_equal_predictions(
    shift, model, convert_source, convert_target, column_order, scale_and_offset, has_id_column
):
    scale, offset = scale_and_offset
    variant = shift.map(lambda frame: frame.assign(size=scale * frame["size"] + offset))
    variant = variant.replace(X_target=variant.X_target.iloc[:, column_order])
    if has_id_column:
        variant = variant.map(
            lambda frame: frame.assign(id=[f"row {index}" for index in frame.index])
        )
    variant = variant.replace(
        X=convert_source(variant.X), X_target=convert_target(variant.X_target)
    )
    expected = shift.predict_outputs(model)
    np.testing.assert_allclose(variant.predict_outputs(model), expected, atol=2e-3)


CORRUPTIONS = [
    lambda frame, name: frame.drop(columns=name),
    lambda frame, name: frame.rename(columns={name: name.upper()}),
    lambda frame, name: pd.concat([frame, frame[name]], axis=1),
    lambda frame, name: frame.assign(**{name: np.inf}),
    lambda frame, name: frame.assign(**{name: 1.5 if name == "kind" else "some words"}),
    lambda frame, name: frame.assign(**{name: [[1, 2]] * len(frame)}),
    lambda frame, name: frame.assign(**{name: 1j}),
]


@settings(max_examples=100)
@given(
    draw_shifted_frames(), st.sampled_from(MODELS), st.sampled_from(CORRUPTIONS), st.integers(0, 4)
)
def test_invalid_column_is_named_in_the_error(shift, model, corrupt, column_index):
    name = shift.X.columns[column_index]
    with pytest.raises((ValueError, TypeError), match=f"'{name}'"):
        shift.replace(X_target=corrupt(shift.X_target, name)).fit(model)
