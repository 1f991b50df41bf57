"""Each method's loss matches its paper, and each part gets the expected gradient and sign."""

import numpy as np
import ot
import pytest
import torch
from criterion_harness import (
    BATCH_SIZE,
    CriterionHarness,
    compute_domain_cross_entropy,
    split_domains,
)
from torch.testing import assert_close

import skda
from skda import nn

BOTH_TASKS = pytest.mark.parametrize("task", ["Classifier", "Regressor"])


def make_harness(name, *, source_count=1, ramp=1.0, **params):
    """A harness for the paper's loss, without the label shift correction."""
    model = getattr(skda, name)(**params)
    if "label_shift" in model.get_params():
        model.set_params(label_shift=None)
    return CriterionHarness(model, source_count=source_count, ramp=ramp)


def compute_entropy(probabilities):
    return -(probabilities * probabilities.log()).sum(-1)


def compute_nwd(harness):
    predictions = harness.network.outputs(harness.compute_features()).softmax(-1)
    source, target = (torch.linalg.matrix_norm(p, "nuc") for p in split_domains(predictions))
    return (source - target) / BATCH_SIZE


@BOTH_TASKS
def test_task_loss(task):
    harness = make_harness(f"DANN{task}")
    assert_close(
        harness.criterion.task_loss(harness.infer()), harness.compute_task_losses().mean(1)
    )


@BOTH_TASKS
@pytest.mark.parametrize("source_count", [1, 3])
def test_dann(task, source_count):
    harness = make_harness(f"DANN{task}", source_count=source_count)
    scores = harness.network["critic"](harness.compute_features())
    pair_scores = torch.stack(
        [scores[:, i, i % source_count] for i in range(2 * BATCH_SIZE)], dim=1
    )
    harness.assert_adaptation_loss(
        compute_domain_cross_entropy(pair_scores), encoder=-0.7, critic=1
    )


def compute_overlap_weights_and_features(harness):
    p_target = 1 - harness.criterion.overlap.critic(harness.predict())[..., 0].sigmoid().detach()
    source, target = split_domains(harness.compute_features())
    scaled = torch.cat([source, 0.25 * target + 0.75 * target.detach()], dim=1)
    return 2 * torch.cat([p_target[:, :BATCH_SIZE], 1 - p_target[:, BATCH_SIZE:]], dim=1), scaled


def test_overlap_weights_apply_to_the_critic_loss():
    harness = CriterionHarness(skda.DANNClassifier())
    weights, features = compute_overlap_weights_and_features(harness)
    expected = compute_domain_cross_entropy(harness.network["critic"](features)[..., 0], weights)
    harness.assert_gradients(harness.compute_adaptation_loss(), expected, encoder=-0.7, critic=1)


def test_overlap_weights_apply_to_a_distance():
    harness = CriterionHarness(skda.DANClassifier())
    weights, features = compute_overlap_weights_and_features(harness)
    expected = weights.mean(1) * nn.mmd(*split_domains(features), weights)
    harness.assert_gradients(harness.compute_adaptation_loss(), expected, encoder=0.7)


@pytest.mark.parametrize("use_entropy", [False, True])
@pytest.mark.parametrize("max_map_size", [4096, 10])
def test_cdan(use_entropy, max_map_size):
    harness = make_harness(
        "CDANClassifier", entropy_conditioning=use_entropy, max_map_size=max_map_size
    )
    features = harness.compute_features()
    probabilities = harness.predict().detach()
    if max_map_size > 10:
        joint = torch.einsum("nrk,nrd->nrkd", probabilities, features).flatten(2)
    else:
        joint = harness.criterion.join(features, probabilities)
    assert joint.shape[-1] == (24 if max_map_size > 10 else 1024)
    weights = [
        w / w.mean(1, keepdim=True)
        for w in split_domains(1 + (-compute_entropy(probabilities)).exp())
    ]
    weights = torch.cat(weights, dim=1) if use_entropy else None
    expected = compute_domain_cross_entropy(harness.network["critic"](joint)[..., 0], weights)
    harness.assert_adaptation_loss(expected, encoder=-0.7, critic=1)


@BOTH_TASKS
@pytest.mark.parametrize("anchor_weight", [0, 0.5])
def test_adda(task, anchor_weight):
    harness = make_harness(f"ADDA{task}", anchor_weight=anchor_weight)
    critic_update, encoder_update = harness.collect_updates()
    logits = harness.network["critic"](harness.compute_features())[..., 0]
    assert critic_update.parts == ("critic", "criterion")
    assert_close(critic_update.loss, compute_domain_cross_entropy(logits))
    harness.assert_gradients(critic_update.loss, compute_domain_cross_entropy(logits), critic=1)
    flipped = -logits[:, BATCH_SIZE:].sigmoid().log().mean(1)
    expected = 0.7 * flipped + anchor_weight * harness.compute_task_losses().mean(1)
    assert encoder_update.parts == ("encoder",)
    assert_close(encoder_update.loss, expected)
    assert_close(
        harness.compute_gradients(encoder_update.loss), harness.compute_gradients(expected)
    )


@BOTH_TASKS
def test_mcd(task):
    harness = make_harness(f"MCD{task}", n_encoder_steps=4)
    task_loss = (harness.compute_task_losses() + harness.compute_task_losses("head_2")).mean(1)
    discrepancy = 0.7 * (harness.predict() - harness.predict("head_2"))[:, BATCH_SIZE:].abs().mean(
        (1, 2)
    )
    assert (discrepancy > 0.01).all()
    expected = [
        (task_loss, None),
        (task_loss - discrepancy, ("head", "head_2")),
        *[(discrepancy, ("encoder",))] * 4,
    ]
    for update, (loss, parts) in zip(harness.collect_updates(), expected, strict=True):
        assert update.parts == parts
        assert_close(update.loss, loss)
        assert_close(harness.compute_gradients(update.loss), harness.compute_gradients(loss))


def test_mdd():
    harness = make_harness("MDDClassifier")
    predicted = harness.predict().argmax(-1, keepdim=True)
    source, target = split_domains(harness.predict("adversary").gather(-1, predicted)[..., 0])
    expected = -4 * source.log().mean(1) - (1 - target).log().mean(1)
    harness.assert_adaptation_loss(expected, encoder=-0.7, adversary=1)


def test_mdd_for_regression():
    harness = make_harness("MDDRegressor")
    differences = (
        harness.predict("adversary").sigmoid() - harness.predict().detach().sigmoid()
    ).abs()
    source, target = split_domains(differences)
    harness.assert_adaptation_loss((source - target).mean((1, 2)), encoder=-0.7, adversary=1)


def test_daln():
    harness = make_harness("DALNClassifier", ramp=0.5)  # so the weight is 1.4
    harness.assert_adaptation_loss(compute_nwd(harness), -1.4, head=-1.4, encoder=0.7)


@pytest.mark.parametrize("name", ["DANN", "MCC", "MCD", "WDGRL", "ADDA", "AdaBN", "DLID"])
def test_nwd_is_added_to_one_update(name):
    without_nwd, with_nwd = (make_harness(f"{name}Classifier", ramp=0.5) for _ in range(2))
    with_nwd.criterion.nwd_weight = 0.3
    before, after = (
        sum(update.loss for update in harness.collect_updates())
        for harness in (without_nwd, with_nwd)
    )
    assert_close(after, before - 0.3 * compute_nwd(with_nwd))
    nwd_loss = with_nwd.criterion.with_nwd(0, with_nwd.infer())
    heads = {part: -0.3 for part in with_nwd.network if part.startswith("head")}
    with_nwd.assert_gradients(nwd_loss, compute_nwd(with_nwd), encoder=0.15, **heads)


def test_mme():
    harness = make_harness("MMEClassifier")
    assert isinstance(harness.network["head"], nn.CosineHead)
    harness.assert_adaptation_loss(
        compute_entropy(harness.predict()[:, BATCH_SIZE:]).mean(1), -0.7, head=-0.7, encoder=0.7
    )


def test_mcc():
    harness = make_harness("MCCClassifier", temperature=2.0)
    expected = nn.class_confusion(
        harness.network["head"](harness.compute_features())[:, BATCH_SIZE:], 2.0
    )
    harness.assert_adaptation_loss(expected, 0.7, head=0.7, encoder=0.7)


@BOTH_TASKS
def test_wdgrl(task):
    harness = make_harness(f"WDGRL{task}", n_critic_steps=3)
    *critic_updates, last = harness.collect_updates()
    source, target = split_domains(harness.network["critic"](harness.compute_features()))
    distance = (source - target).mean((1, 2))
    penalty = nn.gradient_penalty(
        harness.network["critic"], *split_domains(harness.compute_features())
    )
    assert [step.parts for step in critic_updates] == [("critic",)] * 3
    assert_close(critic_updates[0].loss, 10 * penalty - distance)
    harness.assert_gradients(critic_updates[0].loss, 10 * penalty - distance, critic=1)
    expected = harness.compute_task_losses().mean(1) + 0.7 * distance
    assert "critic" not in last.parts
    assert_close(harness.compute_gradients(last.loss), harness.compute_gradients(expected))


@BOTH_TASKS
def test_deep_jdot(task):
    harness = make_harness(f"DeepJDOT{task}", feature_weight=0.2, normalize=False)
    source, target = split_domains(harness.compute_features())
    y, predicted = harness.batch.y, harness.predict()[:, BATCH_SIZE:]
    if task == "Classifier":
        label_costs = -torch.eye(3)[y] @ predicted.log().mT
    else:
        label_costs = (y[:, :, None] - predicted[:, None]).square().mean(-1)
    costs = label_costs + 0.2 * (source[:, :, None] - target[:, None]).square().sum(-1)
    uniform = torch.full((BATCH_SIZE,), 1 / BATCH_SIZE)
    expected = torch.stack([ot.emd2(uniform, uniform, cost) for cost in costs])
    harness.assert_adaptation_loss(expected, 0.7, encoder=0.7, head=0.7)


@BOTH_TASKS
@pytest.mark.parametrize("estimate", ["unbiased", "linear"])
@pytest.mark.parametrize("layers", [1, 2])
def test_dan(task, estimate, layers):
    harness = make_harness(f"DAN{task}", estimate=estimate, layers=layers)
    first = harness.network["encoder"].layers[0](harness.batch.x).relu()
    expected = sum(
        nn.mmd(*split_domains(layer), estimate=estimate)
        for layer in [first, harness.compute_features()][-layers:]
    )
    harness.assert_adaptation_loss(expected, 0.7, encoder=0.7)


def test_dan_on_named_layers():
    encoder = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 4))
    harness = make_harness("DANClassifier", encoder=encoder, layers=["1"])
    copies = zip(harness.network["encoder"], harness.batch.x, strict=True)
    first = torch.stack([module[:2](x) for module, x in copies])
    harness.assert_adaptation_loss(
        nn.mmd(*split_domains(first)) + nn.mmd(*split_domains(harness.compute_features())),
        0.7,
        encoder=0.7,
    )


@BOTH_TASKS
def test_jan(task):
    harness = make_harness(f"JAN{task}")
    expected = nn.joint_mmd(
        split_domains(harness.compute_features()), split_domains(harness.predict())
    )
    harness.assert_adaptation_loss(expected, 0.7, encoder=0.7, head=0.7)


@BOTH_TASKS
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("name", "distance"),
    [
        ("DeepCORAL", nn.coral_distance),
        ("CMD", nn.central_moment_discrepancy),
        ("M3SDA", nn.moment_distance),
    ],
)
def test_moment_methods(task, name, distance, normalize):
    harness = make_harness(name + task, normalize=normalize)
    features = harness.compute_features()
    if normalize:
        std = features.var(1, correction=0, keepdim=True).mean(2, keepdim=True).sqrt()
        features = (features - features.mean(1, keepdim=True)) / std
        features = features.sigmoid() if name == "CMD" else features
    harness.assert_adaptation_loss(distance(*split_domains(features)), 0.7, encoder=0.7)


@BOTH_TASKS
def test_m3sda_gives_each_source_a_head(task):
    harness = make_harness(f"M3SDA{task}", source_count=3, sharing=0, normalize=False)
    heads = ["head", "head_2", "head_3"]
    losses = [harness.compute_task_losses(head)[:, i::3].mean(1) for i, head in enumerate(heads)]
    assert_close(harness.criterion.task_loss(harness.infer()), sum(losses) / 3)
    members = torch.arange(BATCH_SIZE) % 3 == torch.arange(3)[:, None]
    expected = nn.moment_distance(*split_domains(harness.compute_features()), members=members)
    harness.assert_adaptation_loss(expected, 0.7, encoder=0.7)
    mean = sum(harness.predict(head) for head in heads) / 3
    assert_close(harness.network.predict_per_network(harness.batch.x[0])[0].float(), mean[0])


@BOTH_TASKS
def test_dlid_path_runs_from_source_to_target(task):
    harness = make_harness(f"DLID{task}")
    x = harness.batch.x
    codes = harness.network["encoder"].layers[0](x).relu().chunk(3, dim=-1)
    mixtures = (
        np.r_[:BATCH_SIZE],
        np.r_[BATCH_SIZE // 2 : BATCH_SIZE + BATCH_SIZE // 2],
        np.r_[BATCH_SIZE : 2 * BATCH_SIZE],
    )
    path = zip(harness.criterion.decoders, codes, mixtures, strict=True)
    expected = (
        sum((decoder(code) - x)[:, rows].square().mean((1, 2)) for decoder, code, rows in path) / 3
    )
    harness.assert_adaptation_loss(expected, 0.7, encoder=0.7)
    (unsupervised,) = harness.criterion.warm_up_updates(harness.network, harness.batch)
    harness.assert_gradients(unsupervised.loss, expected, encoder=1)
