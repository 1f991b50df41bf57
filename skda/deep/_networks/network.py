"""The trained parts of a deep model, and their stored form."""

import torch
from torch import Tensor, nn

from skda._utils.types import State
from skda.deep._networks.serialization import module_from_state, module_to_state


class Network(nn.ModuleDict):
    """Named parts: an ``"encoder"``, a ``"head"`` and any that the method adds.

    The input and output of each part have shape (networks, rows, width). ``forward`` maps (rows,
    width) to the mean prediction over the networks and over all parts whose names start with
    "head". An optional ``"source_encoder"`` replaces the encoder for source samples.
    """

    calibration: Tensor | None

    def __init__(
        self,
        parts: dict[str, nn.Module],
        n_networks: int,
        n_outputs: int,
        is_classifier: bool,
        calibration: Tensor | None = None,
    ) -> None:
        super().__init__(parts)
        self.n_networks = n_networks
        self.n_outputs = n_outputs
        self.is_classifier = is_classifier
        self.register_buffer("calibration", calibration, persistent=False)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if not hasattr(self, "calibration"):  # pickled by itself, in format 1 or 2
            self.register_buffer("calibration", None, persistent=False)

    def set_calibration(self, scale: Tensor, offset: Tensor) -> None:
        """Set each network's affine map from raw scores to calibrated scores."""
        self.calibration = torch.stack(torch.broadcast_tensors(scale, offset))

    def features(self, x: Tensor) -> Tensor:
        """Each network's features of the same samples."""
        features: Tensor = self["encoder"](x.expand(self.n_networks, *x.shape))
        return features

    def heads(self) -> list[nn.Module]:
        return [part for name, part in self.items() if name.startswith("head")]

    def outputs(self, features: Tensor) -> Tensor:
        """The raw scores of the head, or their mean over several heads."""
        return _average_tensors([head(features) for head in self.heads()])

    def predictions(self, outputs: Tensor) -> Tensor:
        """The softmax of a classifier's outputs, or a regressor's outputs unchanged."""
        # With few classes, softmax is several times faster across rows than along them.
        return outputs.mT.softmax(-2).mT if self.is_classifier else outputs

    def predict_per_network(self, x: Tensor) -> Tensor:
        """Each network's predictions for the same samples."""
        features = self.features(x)
        # In single precision, a sample's last digit would depend on its row index.
        outputs = [to_highest_precision(head(features)) for head in self.heads()]
        if self.calibration is not None:
            scale, offset = self.calibration
            outputs = [values * scale + offset for values in outputs]
        return _average_tensors([self.predictions(values) for values in outputs])

    def forward(self, x: Tensor) -> Tensor:
        return self.predict_per_network(x).mean(0)

    def for_source(self) -> "Network":
        """A view that predicts through the source encoder."""
        parts = dict(self.items())
        parts["encoder"] = parts.pop("source_encoder")
        view = Network(parts, self.n_networks, self.n_outputs, self.is_classifier, self.calibration)
        return view.eval()

    def to_state(self) -> State:
        """Built-in parts become arrays, and users' modules stay objects, all on the CPU."""
        return {
            "parts": {name: module_to_state(part) for name, part in self.items()},
            "n_networks": self.n_networks,
            "n_outputs": self.n_outputs,
            "is_classifier": self.is_classifier,
            "calibration": None if self.calibration is None else self.calibration.cpu().numpy(),
        }

    @classmethod
    def from_state(cls, state: State) -> "Network":
        parts = {name: module_from_state(part) for name, part in state["parts"].items()}
        calibration = None if state["calibration"] is None else torch.tensor(state["calibration"])
        return cls(
            parts, state["n_networks"], state["n_outputs"], state["is_classifier"], calibration
        ).eval()


def to_highest_precision(values: Tensor) -> Tensor:
    """Convert to float64, except on Apple's MPS devices, which lack it."""
    return values if values.is_mps else values.double()


def _average_tensors(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.stack(tensors).mean(0)
