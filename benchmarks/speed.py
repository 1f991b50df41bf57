"""Time deep fits and predictions against skada and a plain torch training loop.

    python benchmarks/speed.py [--device cuda] [--methods DANN ...]

Each implementation trains the same network with Adam for the same number of steps of 128 + 128
samples, through its public `fit`. skada runs in a separate process, since it changes global
settings on import.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch
from common import (
    SKADA_TARGET_DOMAIN,
    make_parser,
    make_process_executor,
    make_skada_fit_params,
    measure_seconds,
    set_supported_params,
)
from torch import nn

BATCH_SIZE = 128
SKADA_METHODS = ["DANN", "CDAN", "MDD", "DeepJDOT", "DAN", "DeepCORAL", "MCC"]
# The number of input features, and the hidden layer width.
SHAPES = [(20, 64), (64, 128), (2048, 256)]


def make_dataset(feature_count, row_count=2560):
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(2, row_count, feature_count)).astype("f4")
    return X, (X[:, 0] > 0).astype(int), X_target + 0.5


class Network(nn.Module):
    def __init__(self, feature_count, width):
        super().__init__()
        layers = nn.Linear(feature_count, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        self.encoder = nn.Sequential(*layers)
        self.head = nn.Linear(width, 2)

    def forward(self, X, sample_weight=None):
        return self.head(self.encoder(X))


class GradientReversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Critic(nn.Sequential):
    """Replaces skada's default critic, which propagates no gradient."""

    def __init__(self, input_count, width):
        super().__init__(
            nn.Linear(input_count, width), nn.ReLU(), nn.Linear(width, 1), nn.Sigmoid()
        )

    def forward(self, x, sample_weight=None):
        return super().forward(GradientReversal.apply(x)).squeeze(1)


class AdversarialHead(nn.Linear):
    """MDD's second head, for skada."""

    def forward(self, x, sample_weight=None):
        return super().forward(GradientReversal.apply(x))


def fit_skda(method, X, y, X_target, width, steps, device, n_networks=1):
    import skda

    model = getattr(skda, f"{method}Classifier")()
    params = {
        "hidden_layer_sizes": (width, width),
        "critic_layer_sizes": (width,),
        "dropout": 0.0,
        "warm_up": 0.1 if method == "ADDA" else 0.0,  # ADDA requires pretraining on the source
        "label_shift": None,
        "early_stopping": False,
        "shift_decay": 0.0,
        "n_networks": n_networks,
        "max_steps": steps,
        "batch_size": BATCH_SIZE,
        "device": device,
    }
    set_supported_params(model, params)
    return model.fit(X, y, X_target=X_target).predict_proba


def fit_skada(method, X, y, X_target, width, steps, device):
    import skada.deep

    critics = {
        "DANN": {"domain_classifier": Critic(width, width)},
        "CDAN": {"domain_classifier": Critic(2 * width, width)},
        "MDD": {"disc_classifier": AdversarialHead(width, 2)},
    }
    model = getattr(skada.deep, method.replace("CORAL", "Coral"))(
        Network(X.shape[1], width),
        layer_name="encoder",
        batch_size=BATCH_SIZE,
        max_epochs=steps * BATCH_SIZE // len(X),
        optimizer=torch.optim.Adam,
        lr=1e-3,
        train_split=None,
        verbose=0,
        device=device,
        **critics.get(method, {}),
    )
    model.fit(**make_skada_fit_params(X, y, X_target))
    # On a GPU, skada fails to select the target samples.
    predict = partial(model.predict_proba, allow_source=device != "cpu")
    return lambda rows: predict(rows, sample_domain=np.full(len(rows), SKADA_TARGET_DOMAIN))


def fit_torch_loop(method, X, y, X_target, width, steps, device):
    """The standard DANN training loop, with the data already on the device."""
    X, y, X_target = (torch.as_tensor(array, device=device) for array in (X, y, X_target))
    network = Network(X.shape[1], width).to(device)
    critic = Critic(width, width).to(device)
    optimizer = torch.optim.Adam([*network.parameters(), *critic.parameters()])
    is_source = (torch.arange(2 * BATCH_SIZE, device=device) < BATCH_SIZE).float()
    for _ in range(steps):
        source, target = torch.randint(len(X), (2, BATCH_SIZE), device=device)
        features = network.encoder(torch.cat([X[source], X_target[target]]))
        loss = nn.functional.cross_entropy(network.head(features[:BATCH_SIZE]), y[source])
        loss = loss + nn.functional.binary_cross_entropy(critic(features), is_source)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def measure_step_ms(fit, method, shape, device, steps, network_count):
    """Milliseconds of a complete fit, per step and network."""
    feature_count, width = shape
    fit = partial(fit, method, *make_dataset(feature_count), width, device=device)
    if network_count > 1:
        fit = partial(fit, n_networks=network_count)
    fit(steps=20)  # exclude imports from the timing
    return 1000 * measure_seconds(fit, steps=steps) / steps / network_count


def measure_predict_ms(fit, device):
    """Milliseconds to predict 100,000 samples, and to predict one."""
    predict = fit("DANN", *make_dataset(20), width=64, steps=20, device=device)
    _, _, X_target = make_dataset(20, 100_000)
    batch_seconds = min(measure_seconds(predict, X_target) for _ in range(2))
    sample_seconds = np.median([measure_seconds(predict, X_target[:1]) for _ in range(200)])
    return 1000 * batch_seconds, 1000 * sample_seconds


def measure_default_fit_seconds(device):
    from skda import DANNClassifier

    X, y, X_target = make_dataset(50, 5000)
    return measure_seconds(DANNClassifier(device=device).fit, X, y, X_target=X_target)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--methods", nargs="+", default=["DANN"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--steps", type=int, default=600, help="a multiple of 20")
    args = parser.parse_args()
    options = {"initializer": warnings.simplefilter, "initargs": ("ignore",)}
    skda_executor = make_process_executor(**options)
    skada_executor = make_process_executor(**options)

    def run_measurement(measure, fit, *arguments):
        executor = skada_executor if fit is fit_skada else skda_executor
        return executor.submit(measure, fit, *arguments).result()

    cold_seconds, warm_seconds = skda_executor.map(measure_default_fit_seconds, [args.device] * 2)
    print(
        f"Default fit, 5000 + 5000 x 50: {warm_seconds:.1f} s "
        f"({cold_seconds:.1f} s as a process's first)"
    )

    ensemble_size = 8 if args.device == "cpu" else 32
    ensemble_name = f"each of {ensemble_size}"
    rows = []
    for method in args.methods:
        implementations = {"skada": (fit_skada, 1)} if method in SKADA_METHODS else {}
        implementations["skda"] = fit_skda, 1
        if method == "DANN":
            implementations["torch loop"] = fit_torch_loop, 1
            implementations[ensemble_name] = fit_skda, ensemble_size
        for shape in SHAPES:
            case = method, shape, args.device, args.steps
            # Interleaving the repeats distributes changes in system load over all implementations.
            timings = [
                {
                    name: run_measurement(measure_step_ms, fit, *case, network_count)
                    for name, (fit, network_count) in implementations.items()
                }
                for _ in range(args.repeats)
            ]
            medians = pd.DataFrame(timings).median()
            rows.append({"method": method, "features, width": shape, **medians})
    table = pd.DataFrame(rows)
    table["skada"] = table.get("skada", np.nan)
    for name in table.columns.intersection(["skda", ensemble_name]):
        table[f"skada / {name}"] = table["skada"] / table[name]
    print("\nMilliseconds per step\n" + table.to_markdown(index=False, floatfmt=".3g"))

    for name, fit in (("skda", fit_skda), ("skada", fit_skada)):
        batch_ms, sample_ms = run_measurement(measure_predict_ms, fit, args.device)
        print(f"predict_proba, {name}: 100,000 rows {batch_ms:.0f} ms, one row {sample_ms:.2f} ms")


if __name__ == "__main__":
    main()
