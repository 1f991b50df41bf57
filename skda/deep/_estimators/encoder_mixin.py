"""Input handling of the deep estimators: tables or tensors, and the encoder for them."""

from collections.abc import Sequence
from numbers import Integral
from operator import methodcaller
from typing import ClassVar, Literal, Self, cast

import torch
from sklearn.base import is_regressor
from torch import nn

from skda._core.persistence import StateField, StateFields
from skda._data.domain import Domain
from skda._data.samples import Samples
from skda._data.tensors import Tensors, is_tensor_input, read_tensors
from skda._preprocessing.model_input import Consumer, fit_model_preprocessor, is_wide_input
from skda._preprocessing.protocol import Preprocessor
from skda._preprocessing.tabular import Clipping, TabularPreprocessor
from skda._utils.parameters import (
    AUTO,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE_INTEGER,
    Constraints,
    estimator,
)
from skda._utils.sklearn_compat import Interval
from skda._utils.types import UserData
from skda.base import BaseAdapter
from skda.deep._estimators.options import validate_layer_sizes
from skda.deep._loading.dataset import EncodedDataset
from skda.deep._loading.indexed_preprocessor import IndexedPreprocessor, preprocessor_from_state
from skda.deep._loading.streaming import StreamingDataset
from skda.deep._loading.tensor_preprocessor import TensorPreprocessor
from skda.deep._networks.builder import Builder
from skda.deep._networks.encoders import FrozenFeatureExtractor, accepts_index
from skda.deep._networks.serialization import module_from_state, module_to_state
from skda.nn import CNN, Backbone, as_backbone

_MAX_SMALL_TABLE_ROWS = 20_000


@estimator
class EncoderMixin(BaseAdapter):
    """Reads tables and tensors, and builds the encoder for them.

    Parameters
    ----------
    encoder : torch.nn.Module or None
        Maps encoded samples to features. It is copied, with its weights, for each network.
        ``None`` builds an MLP, preceded by a CNN for images and signals.
    hidden_layer_sizes : tuple of int or "auto"
        Widths of the built-in encoder, or of the layers that follow a pretrained one. ``"auto"`` is
        (64, 64) on a noisy table (continuous labels or overlapping classes, and at most 256 numeric
        columns) of up to 20,000 samples, and else (128, 128).
    dropout : float or "auto"
        Dropout rate of those layers. ``"auto"`` is 0.1 on a noisy table, and else 0.3.
    n_bins : int or "auto"
        On a table with at most 64 non-binary numeric columns, every second built-in network also
        receives their piecewise-linear encoding on this many quantile bins. ``"auto"`` is 8 on a
        noisy table, and else 0, which disables it.
    encoder_learning_rate : float or "auto"
        A number marks ``encoder`` as pretrained: it is fine-tuned at this rate, or frozen at 0, and
        the built-in layers follow it. ``"auto"`` is 0 for a :class:`~skda.nn.Backbone` or a model
        of ``transformers``; any other encoder is trained like the rest.
    scale_features : bool
        Standardize columns, or the channels of tensors, over both domains, and clip outliers in
        columns. Turn it off for an ``encoder`` that needs raw values.
    mixed_precision : bool or "auto"
        Train a CNN, a pretrained encoder or one that reads tensors in bfloat16. ``"auto"`` does so
        on a CUDA GPU that supports it. Losses and predictions stay in single precision.
    n_workers : int
        Processes that load and augment tensors. The model does not depend on their number.

    Attributes
    ----------
    input_shape_ : tuple of int
        After a fit on tensors, the shape in which the encoder receives each sample.
        ``n_features_in_`` is then the number of its values.
    """

    encoder: nn.Module | None = None
    hidden_layer_sizes: Sequence[int] | int | Literal["auto"] = "auto"
    dropout: float | Literal["auto"] = "auto"
    n_bins: int | Literal["auto"] = "auto"
    encoder_learning_rate: float | Literal["auto"] = "auto"
    scale_features: bool = True
    mixed_precision: bool | Literal["auto"] = "auto"
    n_workers: int = 0

    _parameter_constraints: ClassVar[Constraints] = {
        "encoder": [nn.Module, None],
        "hidden_layer_sizes": ["array-like", POSITIVE_INTEGER, AUTO],
        "dropout": [FRACTION, AUTO],
        "n_bins": [Interval(Integral, 0, None, closed="left"), AUTO],
        "encoder_learning_rate": [NON_NEGATIVE, AUTO],
        "scale_features": ["boolean"],
        "mixed_precision": ["boolean", AUTO],
        "n_workers": [Interval(Integral, 0, None, closed="left")],
    }
    _state_fields: ClassVar[StateFields] = {
        "preprocessor": StateField(
            "_preprocessor", methodcaller("to_state"), preprocessor_from_state
        ),
        "frozen_encoder": StateField("_frozen_encoder", module_to_state, module_from_state),
    }

    # Only a model with a frozen encoder sets and stores this. An annotation would be a parameter.
    _frozen_encoder = cast(FrozenFeatureExtractor | None, None)

    def _validate_inputs(self, X: UserData, X_target: UserData) -> tuple[Samples, Samples | None]:
        if not is_tensor_input(X):
            return super()._validate_inputs(X, X_target)
        target = None if X_target is None else read_tensors(X_target, "X_target")
        return read_tensors(X, "X"), target

    def _validate_predict_data(self, X: UserData) -> Samples:
        if hasattr(self, "input_shape_"):
            return read_tensors(X, "X")
        return super()._validate_predict_data(X)

    def _fit_input_encoding(self, domains: list[Domain]) -> None:
        self._preprocessor = self._fit_preprocessor(domains)

    def _fit_preprocessor(
        self, domains: list[Domain], skipped_columns: Sequence[int] = ()
    ) -> Preprocessor:
        inputs = [domain.X for domain in domains]
        if isinstance(inputs[0], Tensors):
            encoder = self._get_user_encoder()
            preprocessor = TensorPreprocessor.fit(inputs, encoder, self.scale_features)
            self.input_shape_ = preprocessor.shape
            self.n_features_in_ = preprocessor.width
            return preprocessor
        clipping: Clipping = "none"
        if self.scale_features:
            clipping = "hard" if is_regressor(self) else "soft"
        consumer: Consumer = "network" if self.encoder is None else "module"
        return fit_model_preprocessor(domains, self._schema, consumer, clipping, skipped_columns)

    def _get_tabular_preprocessor(self) -> TabularPreprocessor | None:
        """``None`` for tensors. With a continuous index, the preprocessor of the other columns."""
        preprocessor = self._preprocessor
        if isinstance(preprocessor, IndexedPreprocessor):
            preprocessor = preprocessor.feature_preprocessor
        return preprocessor if isinstance(preprocessor, TabularPreprocessor) else None

    def _is_tabular(self) -> bool:
        """Whether the input is a table, and not tensors, embeddings or a bag of words."""
        preprocessor = self._get_tabular_preprocessor()
        if preprocessor is None or self._frozen_encoder is not None:
            return False
        return not is_wide_input(preprocessor.numeric_columns)

    def _is_trained_on_raw_tensors(self) -> bool:
        """Whether the encoder learns its features of images or signals from scratch."""
        if self._frozen_encoder is not None or self._get_pretrained_rate() is not None:
            return False
        return hasattr(self, "input_shape_") and len(self.input_shape_) > 1

    def _get_layer_sizes(self, build: Builder) -> list[int]:
        if isinstance(self.hidden_layer_sizes, str):
            is_small_table = build.is_noisy_table and build.n_samples <= _MAX_SMALL_TABLE_ROWS
            return [64, 64] if is_small_table else [128, 128]
        return validate_layer_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")

    def _get_bin_count(self, build: Builder, is_adapting: bool) -> int:
        if isinstance(self.n_bins, str):
            return 8 if build.is_noisy_table else 0
        return self.n_bins if self._is_tabular() else 0

    def _get_auto_dropout(self, build: Builder) -> float:
        return 0.1 if build.is_noisy_table else 0.3

    def _get_user_encoder(self) -> nn.Module | None:
        if self.encoder is None:
            return None
        # A timm model does not record whether its weights are pretrained.
        return as_backbone(self.encoder, is_pretrained=self.encoder_learning_rate != "auto")

    def _get_pretrained_rate(self) -> float | None:
        """The learning rate of a pretrained encoder, or ``None`` if there is none."""
        if self.encoder_learning_rate == "auto":
            return 0.0 if isinstance(self._get_user_encoder(), Backbone) else None
        if self.encoder is None:
            raise ValueError(
                f"encoder_learning_rate={self.encoder_learning_rate} applies to a pretrained "
                "encoder, but encoder is None. Pass an encoder, or set learning_rate instead."
            )
        return float(self.encoder_learning_rate)

    def _split_frozen_encoder(self, build: Builder) -> Self:
        """A copy without ``encoder``, whose features replace the inputs in ``build``."""
        assert self.encoder is not None
        self._frozen_encoder = build.frozen(as_backbone(self.encoder))
        build.n_inputs = self._frozen_encoder.width
        build.shape = (build.n_inputs - build.n_index,)
        return self._copy_with(encoder=None, encoder_learning_rate="auto")

    def _add_encoder(self, build: Builder, module: nn.Module | None) -> None:
        sizes = self._get_layer_sizes(build)
        dropout = self._get_auto_dropout(build) if self.dropout == "auto" else float(self.dropout)
        is_pretrained = self._get_pretrained_rate() is not None
        has_tensor_input = len(build.shape) > 1
        if module is None and has_tensor_input:
            modules = [CNN(build.shape, seed=seed) for seed in build.seeds("convolutions")]
            build.add_sequential_encoder(modules, sizes, dropout)
        elif module is not None and (is_pretrained or has_tensor_input or accepts_index(module)):
            has_top = is_pretrained or (build.n_index > 0 and not accepts_index(module))
            build.add_sequential_encoder(build.copies(module), sizes if has_top else [], dropout)
        else:
            build.add(
                "encoder",
                (build.n_inputs, *sizes),
                module,
                dropout=dropout,
                activate_output=True,
                category_counts=build.category_counts,
                bin_edges=build.bin_edges if sizes else None,
            )

    def _make_dataset(
        self, inputs: list[Samples], device: torch.device, seed: int = 0
    ) -> EncodedDataset:
        if self._frozen_encoder is None and not isinstance(inputs[0], Tensors):
            return EncodedDataset(inputs, self._preprocessor, device)
        return StreamingDataset(
            inputs, self._preprocessor, device, self._frozen_encoder, self.n_workers, seed
        )
