"""Images and other tensors, for every deep method."""

import pickle
import random
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    assert_predictions_close,
    get_all_estimators,
    is_deep,
    is_indexed,
    make_small_estimator,
    predict_outputs,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

import skda
from skda import DANNClassifier, SourceOnlyClassifier, SourceOnlyRegressor
from skda._data.domain_index import IndexedInput
from skda.datasets import make_corrupted_digits, make_rotating_digits
from skda.deep import extract_features
from skda.metrics import make_target_scorer
from skda.nn import CNN, Backbone, IndexedRotation, rotate

DEEP_CLASSES = [cls for cls in get_all_estimators() if is_deep(cls())]
DIGITS = load_digits()
X = (DIGITS.images[:60] * 15).astype(np.uint8)
Y = DIGITS.target[:60] % 3
TARGET = (DIGITS.images[60:110] * 10 + 40).astype(np.uint8)


def make_model(cls=DANNClassifier, **params):
    params = {"max_steps": 6, "batch_size": 8, "n_networks": 1} | params
    model = make_small_estimator(cls, **params)
    return model.set_params(index_columns=None) if is_indexed(model) else model


def fit_predict_proba(X=X, target=TARGET, **params):
    return make_model(**params).fit(X, Y, X_target=target).predict_proba(target)


def make_convolution():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())


def to_rgb(images):
    return np.repeat(images[..., None], 3, axis=-1)


ENCODERS = {
    "built-in": dict,
    "user": lambda: {"encoder": make_convolution()},
    "frozen": lambda: {"encoder": Backbone(make_convolution(), size=8)},
    "fine-tuned": lambda: {
        "encoder": Backbone(make_convolution(), size=8),
        "encoder_learning_rate": 1e-3,
    },
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("cls", DEEP_CLASSES, ids=lambda cls: cls.__name__)
def test_every_method_adapts_grayscale_to_color_and_is_stored(cls, encoder):
    model = make_model(cls, n_networks=2, **ENCODERS[encoder]())
    has_index = is_indexed(model)
    index = {"domain": np.arange(60), "domain_target": 60 + np.arange(50)} if has_index else {}
    target = IndexedInput(to_rgb(TARGET), index["domain_target"]) if has_index else to_rgb(TARGET)
    outputs = predict_outputs(model.fit(X, Y, X_target=to_rgb(TARGET), **index), target)
    assert model.input_shape_ == (3, 8, 8)
    assert outputs.shape == ((50, 3) if is_classifier(model) else (50,))
    assert_predictions_close(predict_outputs(pickle.loads(pickle.dumps(model)), target), outputs)
    if "adaptation_weight" in model.get_params():
        unadapted = clone(model).set_params(adaptation_weight=0)
        unadapted.fit(X, Y, X_target=to_rgb(TARGET), **index)
        assert not np.array_equal(predict_outputs(unadapted, target), outputs)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(float),
        lambda x: x.astype(np.float32) / 255,
        lambda x: x.astype(np.int64),
        lambda x: x[:, None],
        lambda x: x[..., None],
        lambda x: torch.tensor(x),
        lambda x: x.tolist(),
        lambda x: list(x),
        lambda x: pd.Series(list(x)),
        lambda x: [Image.fromarray(image) for image in x],
        lambda x: TensorDataset(torch.tensor(x), torch.arange(len(x))),
        lambda x: [(image, "label") for image in x],
    ],
)
def test_equivalent_images_give_the_same_model(convert):
    expected = fit_predict_proba(optimizer="sgd")
    np.testing.assert_allclose(
        fit_predict_proba(convert(X), convert(TARGET), optimizer="sgd"), expected, atol=1e-3
    )
    np.testing.assert_allclose(
        fit_predict_proba(X, convert(TARGET), optimizer="sgd"), expected, atol=1e-3
    )


SCALES = {
    "uint8": lambda x: x,
    "unit": lambda x: x / 255,
    "overshooting": lambda x: x / 255 + 1e-4 * np.sign(x - 1.0),
    "integer-valued floats": lambda x: x.astype(np.float32),
    "int64": lambda x: x.astype(np.int64),
}


@pytest.mark.parametrize("training_scale", SCALES)
def test_pixels_of_any_scale_give_the_same_predictions(training_scale):
    model = make_model().fit(SCALES[training_scale](X), Y, X_target=SCALES[training_scale](TARGET))
    for convert in (*SCALES.values(), lambda x: x.astype(np.uint16) * 257, lambda x: x + 1e-3):
        np.testing.assert_allclose(
            model.predict_proba(convert(X)), model.predict_proba(X), atol=0.01
        )


def test_other_values_are_never_rescaled():
    rainfall = np.random.default_rng(0).exponential(10, size=(60, 8, 8))
    rainfall[0] /= 100
    np.testing.assert_allclose(
        extract_features(nn.Flatten(), rainfall), rainfall.reshape(60, -1), 1e-6
    )
    normalized = (to_rgb(X) - 110.0) / 35
    outputs = extract_features(Backbone(nn.Flatten(), 8, mean=0, std=1), normalized)
    np.testing.assert_allclose(outputs, normalized.transpose(0, 3, 1, 2).reshape(60, -1), 1e-6)
    with pytest.raises(ValueError, match="far outside"):
        make_model().fit(normalized, Y, X_target=normalized).predict(X)


def test_only_the_first_element_of_a_tuple_is_read():
    for container in (tuple, list):
        samples = [
            container([image, np.full((8, 8), label)]) for image, label in zip(X, Y, strict=True)
        ]
        np.testing.assert_array_equal(fit_predict_proba(samples), fit_predict_proba())


def test_classes_that_differ_in_local_brightness_are_separated():
    images = np.random.default_rng(0).integers(100, size=(60, 12, 12), dtype=np.uint8)
    images[::2, :, :6] += 100
    images[1::2, :, 6:] += 100
    model = DANNClassifier(max_steps=100, batch_size=16, random_state=0)
    model.fit(images[:40], [0, 1] * 20, X_target=images[40:])
    assert model.score(images[40:], [0, 1] * 10) == 1


def test_channels_first_and_last_agree():
    last = np.random.default_rng(0).integers(256, size=(110, 8, 8, 3), dtype=np.uint8)
    first = last.transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(
        fit_predict_proba(last[:60], last[60:]), fit_predict_proba(first[:60], last[60:])
    )


def test_a_target_of_another_size_is_resized():
    model = make_model(SourceOnlyClassifier, max_steps=60).fit(X, Y, X_target=X)
    doubled = X.repeat(2, axis=1).repeat(2, axis=2)
    assert model.score(doubled, Y) > 0.8


@settings(max_examples=15)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_any_rank_trains_and_samples_are_independent(shape):
    samples = np.random.default_rng(0).normal(size=(60, *shape))
    model = make_model(max_steps=2).fit(samples, Y, X_target=samples + 1)
    assert_predictions_close(
        model.predict_proba(samples)[3:5], model.predict_proba(samples[3:5]), atol=1e-5
    )


@pytest.mark.parametrize("shape", [(40, 2), (6, 5)])
def test_signal_channels_are_scaled_independently(shape):
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(200, *shape))
    levels = rng.normal(size=200)
    signals[..., 0] += levels[:, None]
    signals = signals * [1e-6, 1e6, 1, 1, 1][: shape[1]] + 1
    model = make_model(SourceOnlyRegressor, max_steps=100, batch_size=32, learning_rate=0.005)
    assert model.fit(signals, levels, X_target=signals).score(signals, levels) > 0.8


def test_cnn_appends_the_brightness_that_it_removes():
    image = torch.rand(1, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    dark, bright = CNN((1, 8, 8)).eval()(torch.cat([image, image + 2])).detach()
    torch.testing.assert_close(bright[:-2], dark[:-2], atol=1e-4, rtol=0)
    assert (bright - dark)[-2].item() == pytest.approx(2)


def test_encoder_without_convolutions_receives_the_original_shape():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.GRU(3, 5, batch_first=True)

        def forward(self, x):
            return self.cell(x)[0][:, -1]

    samples = np.random.default_rng(0).normal(size=(60, 7, 3))
    model = make_model(encoder=Recurrent()).fit(samples, Y, X_target=samples)
    assert (model.input_shape_, model.transform(samples).shape) == ((7, 3), (60, 5))


def test_bytes_are_converted_a_batch_at_a_time(tmp_path):
    images = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (20_000, 32, 32, 3))
    images[:, ::2] = 200
    make_model().fit(X, Y, X_target=X)  # imports
    tracemalloc.start()
    make_model().fit(images, np.arange(len(images)) % 2, X_target=images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * images.nbytes  # float32 copies of both domains would take 8 times


class AugmentedDataset(Dataset):
    """Augments from all three global generators, and counts its reads."""

    def __init__(self, images):
        self.images = images
        self.read_count = 0

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        self.read_count += 1
        noise = torch.rand(8, 8) + np.random.rand() + random.random()  # noqa: NPY002
        return torch.tensor(self.images[index]) / 400 + noise / 10, "unused label"


def get_rng_states():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002


def test_augmentation_is_seeded_for_any_worker_count_and_restores_global_rngs():
    initial_states = get_rng_states()
    outputs = [
        fit_predict_proba(AugmentedDataset(X), AugmentedDataset(TARGET), n_workers=count)
        for count in (0, 0, 2)
    ]
    assert get_rng_states() == initial_states
    np.testing.assert_array_equal(outputs[0], outputs[1])
    np.testing.assert_array_equal(outputs[0], outputs[2])


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_workers_read_a_dataset_that_cannot_be_pickled():
    class LocalDataset(AugmentedDataset):
        pass

    outputs = [
        fit_predict_proba(LocalDataset(X), LocalDataset(TARGET), n_workers=count)
        for count in (0, 2)
    ]
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("is_augmented", [False, True])
def test_a_frozen_backbone_reads_images_once_unless_they_are_augmented(is_augmented):
    class DeterministicDataset(AugmentedDataset):
        def __getitem__(self, index):
            self.read_count += 1
            return self.images[index]

    read_counts = []
    for steps in (10, 20):
        source = (AugmentedDataset if is_augmented else DeterministicDataset)(X)
        model = make_model(max_steps=steps, early_stopping=False, **ENCODERS["frozen"]())
        model.fit(source, Y, X_target=TARGET)
        read_counts.append(source.read_count)
    assert read_counts[1] - read_counts[0] == (10 * 8 if is_augmented else 0)


def test_backbone_is_frozen_or_trained_at_its_own_learning_rate():
    backbone = Backbone(make_convolution(), size=8)
    initial_state = {name: value.clone() for name, value in backbone.state_dict().items()}
    frozen = make_model(encoder=backbone).fit(X, Y, X_target=TARGET)._frozen_encoder.body[0].cpu()
    assert all(value.equal(initial_state[name]) for name, value in frozen.state_dict().items())
    model = make_model(encoder=backbone, encoder_learning_rate=1e-4, max_steps=1, weight_decay=0)
    tuned = model.fit(X, Y, X_target=TARGET).net_.module_["encoder"].body[0].cpu()
    # The size of Adam's first step equals the learning rate.
    step = (tuned.module[0].weight - initial_state["module.0.weight"]).abs().max().item()
    assert step == pytest.approx(1e-4, rel=0.01)
    assert model.history_["learning_rate"][0] == pytest.approx(0.02)
    assert all(value.equal(initial_state[name]) for name, value in backbone.state_dict().items())


def test_features_are_those_of_the_normalized_pixels():
    module = make_convolution().eval()
    pixels = torch.tensor(to_rgb(X)).permute(0, 3, 1, 2) / 255
    expected = module((pixels - 0.5) / 0.25).detach()
    outputs = extract_features(Backbone(module, size=8, mean=0.5, std=0.25), X)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


@pytest.mark.parametrize("architecture", ["ResNet", "ViT"])
def test_models_of_transformers(architecture, tmp_path):
    import transformers

    sizes = {
        "ResNet": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
        "ViT": {
            "hidden_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "intermediate_size": 8,
        },
    }
    config = getattr(transformers, f"{architecture}Config")(**sizes[architecture])
    network = getattr(transformers, f"{architecture}ForImageClassification")(config).eval()
    network.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.2, 0.2, 0.2]}'
    )
    images = np.random.default_rng(0).integers(256, size=(4, 3, 224, 224), dtype=np.uint8)
    features = extract_features(Backbone.from_pretrained(tmp_path), images)
    # The features are those that the checkpoint's own classifier receives.
    logits = network((torch.tensor(images) / 255 - 0.5) / 0.2).logits.detach()
    np.testing.assert_allclose(
        network.classifier(torch.tensor(features)).detach(), logits, atol=1e-4
    )
    model = make_model(encoder=network).fit(X[:12], Y[:12], X_target=X[:12])
    assert (model.input_shape_, model._frozen_encoder.width) == ((1, 224, 224), 8)


def test_mixed_precision_changes_predictions_only_slightly():
    single, mixed = (
        fit_predict_proba(mixed_precision=enabled, optimizer="sgd") for enabled in (False, True)
    )
    assert 0 < np.abs(single - mixed).max() < 0.05


def test_adaptation_helps_on_images():
    task = make_corrupted_digits("smudges", 0.7, random_state=0)
    params = {"max_steps": 200, "batch_size": 32, "random_state": 0}
    models = SourceOnlyClassifier(**params), DANNClassifier(adaptation_weight=1, **params)
    source_only, dann = (task.score(task.fit(model)) for model in models)
    assert dann > source_only + 0.1


def test_rotation_agrees_with_numpy_and_is_learned_from_the_index():
    images = torch.rand(2, 3, 6, 6)
    rotated = rotate(images, torch.tensor([np.pi / 2, np.pi]))
    np.testing.assert_allclose(rotated[0], np.rot90(images[0], 1, (1, 2)), atol=1e-5)
    np.testing.assert_allclose(rotated[1], np.rot90(images[1], 2, (1, 2)), atol=1e-5)

    larger = np.pad(
        (DIGITS.images * 15).astype(np.uint8).repeat(2, 1).repeat(2, 2), [(0, 0), (1, 1), (1, 1)]
    )
    task = make_rotating_digits(
        larger, DIGITS.target, max_degrees=180, source_degrees=60, random_state=0
    )
    encoder = IndexedRotation(CNN((1, 18, 18), width=8))
    model = skda.CIDAClassifier(
        encoder=encoder, curriculum=False, label_shift=None, adaptation_weight=1
    )
    model = task.fit(model.set_params(max_steps=400, batch_size=32, random_state=0))
    assert task.score(model) > 0.7


def test_cross_validation_and_scorers_accept_images():
    for name in ("dev", "entropy", "mixval", "reverse_validation"):
        scorer = make_target_scorer(name, TARGET)
        options = {"params": {"X_target": TARGET}, "cv": 2, "error_score": "raise"}
        assert np.isfinite(cross_val_score(make_model(), X, Y, scoring=scorer, **options)).all()


def test_a_model_of_images_is_refitted_on_a_table_and_back():
    model = make_model(**ENCODERS["frozen"]()).fit(X, Y, X_target=TARGET).set_params(encoder=None)
    table = X.reshape(60, -1)
    expected = make_model().fit(table, Y, X_target=table).predict_proba(table)
    np.testing.assert_array_equal(
        model.fit(table, Y, X_target=table).predict_proba(table), expected
    )
    np.testing.assert_array_equal(
        model.fit(X, Y, X_target=TARGET).predict_proba(TARGET), fit_predict_proba()
    )


@pytest.mark.parametrize(
    ("target", "params", "message"),
    [
        (TARGET[:, :, :5], {}, "X_target has samples of shape"),
        (TARGET.reshape(50, -1), {}, "X_target has samples of shape"),
        (np.zeros((50, 8, 8, 4)), {}, "cannot be converted"),
        (TARGET[:0], {}, "X_target is empty"),
        (np.full((50, 8, 8), np.inf), {}, "X_target contains infinity"),
        (TARGET.astype(str), {}, "real numbers"),
        (DataLoader(TARGET), {}, r"DataLoader.*\.dataset"),
        (TARGET, {"encoder": nn.Linear(5, 2)}, r"samples of shape \(8, 8\)"),
        (TARGET, {"encoder_learning_rate": 0}, "encoder is None"),
        (TARGET / 100 - 1, ENCODERS["frozen"](), "like normalized images"),
        ((TARGET - 110.0) / 35, ENCODERS["frozen"](), "like normalized images"),
        ((TARGET - 110.0) / 35, {}, "like normalized images"),
        ([{"image": image} for image in TARGET], {}, "dicts"),
        (to_rgb(TARGET)[0].repeat(4, 0), ENCODERS["frozen"](), "a single sample needs"),
    ],
)
def test_invalid_input_raises(target, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_model(**params).fit(X, Y, X_target=target)


def test_failing_backbone_is_not_told_to_change_its_first_layer():
    model = make_model(encoder=Backbone(nn.Conv2d(3, 4, 9), size=8))
    with pytest.raises(ValueError, match="Check the Backbone's module") as error:
        model.fit(X, Y, X_target=TARGET)
    assert "LazyLinear" not in str(error.value)


def test_shallow_methods_reject_images():
    with pytest.raises(ValueError, match="Only deep methods accept images"):
        skda.CORALClassifier().fit(X, Y, X_target=TARGET)
