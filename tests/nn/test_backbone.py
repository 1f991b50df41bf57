"""Backbone's features compared with each library's, on tiny randomly initialized models."""

import json
import pickle

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn
from torch.testing import assert_close

from skda import DANNClassifier
from skda.deep import extract_features
from skda.nn import Backbone

LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = LAYERS | {"intermediate_size": 8, "image_size": 32, "patch_size": 8}
DUAL_ENCODER = {"vision_config": VIT, "text_config": LAYERS | {"intermediate_size": 8}}
STAGES = {"hidden_sizes": [8] * 4, "depths": [1] * 4}
ATTENTION_STAGES = STAGES | {"num_attention_heads": [1] * 4}
SWIN = {"embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 4, "image_size": 32}
IMAGES = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
PIXELS = torch.tensor(IMAGES).permute(0, 3, 1, 2).contiguous() / 255


def make_model(class_name, options):
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**options)).eval()
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():  # layer norms and class tokens are initially trivial
        parameter.data += 0.2 * torch.randn(parameter.shape, generator=generator)
    return model.requires_grad_(False)


def get_features(model):
    return torch.tensor(extract_features(Backbone(model, 32, mean=0, std=1), IMAGES, device="cpu"))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("ViT", VIT),
        ("DeiT", VIT),
        ("ViTMSN", VIT),
        ("IJepa", VIT),
        ("Beit", VIT),
        ("Beit", VIT | {"use_mean_pooling": False}),
        ("Data2VecVision", VIT),
        ("Swin", SWIN),
        ("Hiera", {"embed_dim": 4, "depths": [1] * 4, "image_size": [32, 32]}),
        ("ConvNext", STAGES),
        ("ResNet", STAGES | {"embedding_size": 4}),
        ("Segformer", ATTENTION_STAGES),
        ("Segformer", ATTENTION_STAGES | {"reshape_last_stage": False}),
        ("PvtV2", ATTENTION_STAGES),
    ],
)
def test_features_are_the_classifier_input(family, options):
    model = make_model(f"{family}ForImageClassification", options)
    inputs = []
    model.classifier.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    model(PIXELS)
    for module in model, model.base_model:
        assert_close(get_features(module), inputs[0].flatten(1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("class_name", "options", "field"),
    [
        ("CLIPVisionModel", VIT, "pooler_output"),
        ("CLIPVisionModelWithProjection", VIT | {"projection_dim": 5}, "image_embeds"),
        ("SiglipVisionModel", VIT, "pooler_output"),
        ("Dinov2Model", LAYERS | {"image_size": 32, "patch_size": 8}, "pooler_output"),
        ("DINOv3ViTModel", VIT, "pooler_output"),
    ],
)
def test_features_of_models_without_classifier(class_name, options, field, tmp_path):
    model = make_model(class_name, options)
    assert_close(get_features(model), model(PIXELS)[field])
    model.save_pretrained(tmp_path)
    settings = {"do_normalize": False, "do_resize": True, "size": {"height": 32, "width": 32}}
    transformers.ViTImageProcessor(**settings).save_pretrained(tmp_path)
    assert_close(Backbone.from_pretrained(tmp_path)(PIXELS), model(PIXELS)[field])


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_dual_encoder_returns_its_image_embedding(family):
    model = make_model(f"{family}Model", DUAL_ENCODER)
    expected = model(pixel_values=PIXELS, input_ids=torch.ones(1, 3, dtype=int)).image_embeds
    assert_close(nn.functional.normalize(get_features(model)), expected)
    classifier = make_model(f"{family}ForImageClassification", DUAL_ENCODER)
    assert_close(get_features(classifier), classifier.vision_model(PIXELS).pooler_output)


def test_dual_encoder_is_fine_tuned():
    model = make_model("CLIPModel", DUAL_ENCODER).requires_grad_()
    estimator = DANNClassifier(encoder=model, encoder_learning_rate=1e-3, max_steps=2, device="cpu")
    estimator.fit(IMAGES, np.arange(12) % 2, X_target=IMAGES)
    tuned = estimator.net_.module_["encoder"].body[0].module
    assert estimator.input_shape_ == (3, 32, 32)
    assert not tuned.visual_projection.weight.equal(model.visual_projection.weight)


def test_masked_autoencoder_masks_no_patch():
    model = make_model("ViTMAEModel", VIT)
    unmasked = make_model("ViTMAEModel", VIT | {"mask_ratio": 0.0})
    unmasked.load_state_dict(model.state_dict())
    assert_close(get_features(model), unmasked(PIXELS).last_hidden_state[:, 0])
    assert get_features(model).equal(get_features(model))
    assert model.config.mask_ratio == 0.75


def test_position_embeddings_are_interpolated():
    model = make_model("ViTModel", VIT | {"image_size": 64})
    expected = model(PIXELS, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    assert_close(get_features(model), expected)


@pytest.mark.parametrize(
    ("class_name", "options"), [("ResNetBackbone", STAGES), ("BertModel", LAYERS)]
)
def test_model_without_image_vector_is_rejected(class_name, options):
    with pytest.raises(ValueError, match=f"feature vector per image from {class_name}"):
        get_features(make_model(class_name, options))


@pytest.mark.parametrize(
    "settings",
    [
        {"image_processor_type": "ViTImageProcessor"},
        {"image_processor_type": "ViTImageProcessor", "do_normalize": False, "image_mean": 0.3},
        {"image_processor_type": "ViTImageProcessor", "do_rescale": False, "do_normalize": False},
        {"image_processor_type": "EfficientNetImageProcessor", "rescale_offset": True},
        {"image_processor_type": "MobileViTImageProcessor", "size": 32, "crop_size": 32},
    ],
)
def test_checkpoint_preprocessing_matches_its_processor(settings, tmp_path):
    make_model("ResNetModel", STAGES).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": 32} | settings))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    pixels = processor(list(map(Image.fromarray, IMAGES)), return_tensors="pt").pixel_values
    model = transformers.AutoModel.from_pretrained(tmp_path)
    expected = model(pixels.float()).pooler_output.flatten(1).detach()
    for encoder in Backbone.from_pretrained(tmp_path), model:
        actual = extract_features(encoder, IMAGES, device="cpu")
        np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max().item())


def test_checkpoint_without_processor_warns(tmp_path):
    make_model("ResNetModel", STAGES).save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="ImageNet's normalization is assumed"):
        Backbone.from_pretrained(tmp_path)


class TimmStub(nn.Module):
    """The part of timm's interface that Backbone uses."""

    def __init__(self, num_classes):
        super().__init__()
        self.pretrained_cfg = {"input_size": (3, 32, 32), "mean": (0.5,) * 3, "std": (0.25,) * 3}
        self.num_classes = num_classes
        self.forward_features = nn.Conv2d(3, 6, 3)
        self.fc = nn.Linear(6, num_classes) if num_classes else nn.Identity()

    def forward_head(self, x, pre_logits=False):
        return x.mean((2, 3)) if pre_logits else self.fc(x.mean((2, 3)))

    def forward(self, x):
        return self.forward_head(self.forward_features(x))


@pytest.mark.parametrize("class_count", [0, 4])
def test_timm_model_returns_normalized_pre_logits(class_count):
    model = TimmStub(class_count)
    expected = model.forward_features((PIXELS - 0.5) / 0.25).mean((2, 3)).detach()
    np.testing.assert_allclose(extract_features(model, IMAGES, device="cpu"), expected, atol=1e-5)


def test_pickle_without_pooling_attributes_keeps_its_features():
    model = make_model("BeitModel", VIT)
    backbone = Backbone(model, 32, mean=0, std=1)
    del backbone._pools_by_family, backbone._is_bgr
    restored = pickle.loads(pickle.dumps(backbone))
    assert_close(restored(PIXELS), model(PIXELS).last_hidden_state[:, 0])


def test_dark_16_bit_image_keeps_its_scale():
    images = np.array([60_000, 200], np.uint16).repeat(64).reshape(2, 8, 8)
    backbone = Backbone(nn.AdaptiveAvgPool2d(1), size=8, mean=0.5, std=1)
    actual = extract_features(backbone, images)[:, 0] + 0.5
    np.testing.assert_allclose(actual, images[:, 0, 0] / 65_535, atol=1e-6)
    with pytest.raises(ValueError, match="float64 values up to 60000"):
        extract_features(backbone, images.astype(float))
