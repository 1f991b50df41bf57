"""A method's criterion on one fixed batch, for checking losses and gradients."""

import torch
from sklearn.base import is_classifier
from torch.nn import functional

from skda.deep import Batch, Builder, Network, SeedStreams

BATCH_SIZE = 12


class CriterionHarness:
    """Two networks on 12 source and 12 target samples of 5 columns, with 3 classes or outputs."""

    def __init__(self, model, strength=0.7, ramp=1.0, source_count=1):
        model.set_params(dropout=0.0, hidden_layer_sizes=(9, 8))
        build = Builder(
            SeedStreams(0, 2),
            torch.device("cpu"),
            n_inputs=5,
            n_outputs=3,
            n_sources=source_count,
            is_classifier=is_classifier(model),
            shape=(5,),
        )
        model._add_encoder_and_head(build)
        self.criterion = model._make_criterion(build)
        self.network = Network(build.parts, 2, 3, build.is_classifier)
        rng = torch.Generator().manual_seed(0)
        x = 3 * torch.randn(2, 2 * BATCH_SIZE, 5, generator=rng)
        x[:, BATCH_SIZE:] += 2
        classes = torch.randint(3, (2, BATCH_SIZE), generator=rng)
        y = classes if build.is_classifier else torch.randn(2, BATCH_SIZE, 3, generator=rng)
        sources = pair = None
        if source_count > 1:
            sources = (torch.arange(BATCH_SIZE) % source_count).expand(2, -1)
            pair = sources[..., None]
        sign = torch.tensor([1.0, -1.0]).repeat_interleave(BATCH_SIZE)
        weight = torch.full((2,), strength / ramp)
        ramp = torch.tensor(ramp)
        self.batch = Batch(x, y, BATCH_SIZE, sign, pair, sources, weight, ramp, weight * ramp)

    def infer(self):
        return self.criterion.infer(self.network, self.batch)

    def collect_updates(self):
        """The method's updates on the batch, none of which is applied."""
        self.criterion.begin_adaptation(self.network)
        return list(self.criterion.updates(self.network, self.batch))

    def compute_features(self):
        return self.network["encoder"](self.batch.x)

    def predict(self, head="head"):
        outputs = self.network[head](self.compute_features())
        return outputs.softmax(-1) if self.network.is_classifier else outputs

    def compute_task_losses(self, head="head"):
        """A reference implementation of each source sample's cross-entropy or squared error."""
        predictions, _ = split_domains(self.predict(head))
        if self.network.is_classifier:
            return -predictions.gather(-1, self.batch.y[..., None]).log()[..., 0]
        return (predictions - self.batch.y).square().mean(-1)

    def compute_adaptation_loss(self):
        return self.criterion.adaptation_loss(self.infer())

    def compute_gradients(self, loss):
        """The gradient of a loss for each part, as one vector."""
        gradients = {}
        for name, part in self.network.items():
            parameters = list(part.parameters())
            tensors = torch.autograd.grad(
                loss.sum(), parameters, retain_graph=True, allow_unused=True, materialize_grads=True
            )
            gradients[name] = torch.cat([tensor.flatten() for tensor in tensors])
        return gradients

    def assert_gradients(self, loss, reference, **factors):
        """Each named part gets its factor times the reference's gradient, and the others zero."""
        actual, expected = self.compute_gradients(loss), self.compute_gradients(reference)
        for name in factors:
            assert expected[name].abs().max() > 1e-6, f"{name} has no reference gradient"
        for name in actual:
            torch.testing.assert_close(actual[name], factors.get(name, 0) * expected[name])

    def assert_adaptation_loss(self, reference, scale=1.0, **factors):
        """The loss is ``scale`` times the reference, with these factors on its gradients."""
        loss = self.compute_adaptation_loss()
        torch.testing.assert_close(loss, scale * reference)
        self.assert_gradients(loss, reference, **factors)


def split_domains(values):
    return values[:, :BATCH_SIZE], values[:, BATCH_SIZE:]


def compute_domain_cross_entropy(logits, weights=None):
    is_source = (torch.arange(2 * BATCH_SIZE) < BATCH_SIZE).float().expand(2, -1)
    losses = functional.binary_cross_entropy_with_logits(
        logits, is_source, weights, reduction="none"
    )
    return losses.mean(1)
