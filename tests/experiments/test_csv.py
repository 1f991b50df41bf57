import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skda.experiments._csv import load_csv

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(size=100).round(2),
        "count": RNG.poisson(3, 100),
        "code": RNG.choice(["007", "012"], 100),
        "region": RNG.choice(["None", "NA", "a, b; c"], 100),
        "site": ["Zürich", "south"] * 50,
        "y": RNG.choice(["ill", "well"], 100),
    }
)
CLEAN = FRAME.to_csv(index=False)
IS_TARGET = FRAME.site == "south"


@pytest.fixture
def csv_loader(tmp_path):
    def load_content(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_csv(str(tmp_path / name), "y", "site", "south", **options)

    return load_content


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n,,,,,\n" + CLEAN.replace("\n", "\n\n,,,,,\n", 3) + " \n",
    "title": 'Report, by site; 5" disks\n\n' + FRAME.to_csv(index=False, sep=";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "repeated header": FRAME[:50].to_csv(index=False) + FRAME[50:].to_csv(index=False),
    "header spelling": CLEAN.replace("site,y", " Site , Y"),
    "row index": FRAME.to_csv(),
    "row index without a header": FRAME.to_csv(index_label=False),
    "row index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "reset index": FRAME.reset_index().to_csv(index=False),
    "Arrow index": FRAME.assign(__index_level_0__=range(100)).to_csv(index=False),
    "label and domain spelling": CLEAN.replace("south,ill", "South ,ILL"),
    "units": FRAME.assign(count=FRAME["count"].map("{} kg".format)).to_csv(index=False),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_format_variants_give_the_same_task(name, csv_loader):
    task = csv_loader(VARIANTS[name])
    features = FRAME.drop(columns=["site", "y"])
    assert_frame_equal(task.X, features[~IS_TARGET], check_dtype=False)
    assert_frame_equal(task.X_target, features[IS_TARGET], check_dtype=False)
    assert [*task.y, *task.y_true] == [*FRAME.y[~IS_TARGET], *FRAME.y[IS_TARGET]]


@pytest.mark.parametrize("classes", [("None", "mild"), ("NA", "EU"), ("None", "1")])
def test_a_missing_value_token_in_the_source_is_a_class(classes, csv_loader):
    labels = FRAME.y.replace(["ill", "well"], classes)
    task = csv_loader(FRAME.assign(y=labels.mask(FRAME.index == 1, "n/a")).to_csv(index=False))
    assert task.y.tolist() == labels[~IS_TARGET].tolist()
    assert pd.isna(task.y_true).tolist() == [True] + [False] * 49


@pytest.mark.parametrize("template", ["{}", "${:,}"])
def test_integer_prices_are_a_regression(template, csv_loader):
    prices = pd.Series(range(900, 1900, 10))
    task = csv_loader(FRAME.assign(y=prices.map(template.format)).to_csv(index=False))
    assert task.is_regression
    assert task.y.tolist() == prices[~IS_TARGET].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_file_needs_the_encoding_parameter(encoding, csv_loader):
    with pytest.raises(ValueError, match="encoding='utf-8'"):
        csv_loader(CLEAN.encode(encoding))
    assert csv_loader(CLEAN.encode(encoding), encoding=encoding).name == "Zürich to south"


def test_repeated_feature_names_are_numbered(csv_loader):
    task = csv_loader(CLEAN.replace("count,code", "size,size.1"))
    assert len(set(task.X)) == 4
    assert task.X.iloc[:, 1].tolist() == FRAME["count"][~IS_TARGET].tolist()


def test_a_compressed_file_is_read(csv_loader):
    assert len(csv_loader(gzip.compress(CLEAN.encode()), "data.csv.gz").X) == 50


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,5,2,007,NA,south,ill\n", "more fields than its header"),
        (CLEAN + "1,5,2,5,007,NA,south,ill\n", "line 102"),
        (CLEAN.replace("count", "y"), "repeated column names"),
        ("\n", "no header"),
    ],
    ids=["one extra field", "two extra fields", "repeated name", "empty"],
)
def test_malformed_file_raises(content, message, csv_loader):
    with pytest.raises(ValueError, match=message):
        csv_loader(content)
