"""Torch modules for images: a small CNN, and a rotation conditioned on the domain index."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_MAX_SPATIAL_POSITIONS = 36
# Padding adds a third to the cost of a convolution, and only small feature maps need it.
_MAX_PADDED_SIZE = 11
_MIN_POOLED_SIZE = 5
_CONTRAST_EPSILON = 0.1
# The angle must change by several radians, and an Adam step is of the order of 1e-3.
_ANGLE_GAIN = 10.0


class CNN(nn.Module):
    """Blocks of convolution, pooling and batch normalization, down to 36 spatial positions.

    Brightness and polarity often differ between image domains. Each image is therefore
    standardized separately, and the first block takes the absolute value of its filter responses.
    The image's channel means and contrast are appended to the features. Signals get neither step.

    Parameters
    ----------
    shape : sequence of int
        Shape of one sample: (channels, height, width), or that of a signal whose shorter axis is
        its channels.
    width : int, default=24
        Channels of the first block. The next two have twice as many, and later ones four times.
    seed : int, default=0
        Seed of the initial weights.

    Examples
    --------
    >>> import torch
    >>> CNN((3, 28, 28))(torch.zeros(5, 3, 28, 28)).shape
    torch.Size([5, 1204])
    """

    def __init__(self, shape: Sequence[int], width: int = 24, seed: int = 0) -> None:
        super().__init__()
        self.config = {"shape": [int(size) for size in shape], "width": width, "seed": seed}
        is_image = len(shape) == 3
        in_channels, *sizes = shape if is_image else (min(shape), 1, max(shape))
        generator = torch.Generator().manual_seed(seed)
        self.blocks = nn.ModuleList()
        while (depth := len(self.blocks)) < 2 or math.prod(sizes) > _MAX_SPATIAL_POSITIONS:
            axes = [_get_axis_layout(size, 5 if depth == 0 else 3) for size in sizes]
            kernel, padding, pool, sizes = map(list, zip(*axes, strict=True))
            out_channels = width * (1, 2, 2, 4)[min(depth, 3)]
            has_magnitude = depth == 0 and is_image
            # With a bias, the absolute value can still distinguish light from dark.
            conv = nn.utils.skip_init(
                nn.Conv2d, in_channels, out_channels, kernel, padding=padding, bias=has_magnitude
            )
            bound = conv.weight[0].numel() ** -0.5  # torch's default initialization
            for parameter in conv.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
            block = nn.Sequential(
                conv,
                Magnitude() if has_magnitude else nn.Identity(),
                nn.MaxPool2d((pool[0], pool[1]), ceil_mode=True),
                nn.BatchNorm2d(out_channels),
                nn.ReLU(),
            )
            self.blocks.append(block)
            in_channels = out_channels

    def forward(self, x: Tensor) -> Tensor:
        statistics = []
        if x.ndim == 3:
            x = (x.mT if x.shape[2] < x.shape[1] else x)[:, :, None]
        else:
            means = x.mean((2, 3), keepdim=True)
            contrast = torch.linalg.vector_norm(x - means, dim=(1, 2, 3), keepdim=True)
            contrast = contrast / math.sqrt(x[0].numel()) + _CONTRAST_EPSILON
            x = (x - means) / contrast
            statistics = [means, contrast]
        x = x.to(memory_format=torch.channels_last)
        for block in self.blocks:
            x = block(x)
        return torch.cat([values.flatten(1) for values in (x, *statistics)], dim=1)


def _get_axis_layout(size: int, kernel_size: int) -> tuple[int, int, int, int]:
    """A block's kernel size, padding, pool size and output size along one spatial axis."""
    kernel_size = 1 if size == 1 else kernel_size
    padding = kernel_size // 2 if size <= _MAX_PADDED_SIZE else 0
    convolved_size = size + 2 * padding - kernel_size + 1
    pool_size = 2 if convolved_size >= _MIN_POOLED_SIZE else 1
    return kernel_size, padding, pool_size, math.ceil(convolved_size / pool_size)


class Magnitude(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.abs()


class IndexedRotation(nn.Module):
    """CIDA's spatial transformer: rotates each image by an angle learned from the domain index.

    Use it as the ``encoder`` of a CIDA model. Only the rotation receives the index. Unlike the
    paper's, the angle is linear in the index and does not depend on the image, so that it
    extrapolates to index values without labels.

    Parameters
    ----------
    encoder : torch.nn.Module
        Receives the rotated images.
    n_index : int, default=1
        Number of index columns.

    Examples
    --------
    >>> import torch
    >>> encoder = IndexedRotation(CNN((1, 28, 28)))
    >>> encoder(torch.zeros(5, 1, 28, 28), index=torch.zeros(5, 1)).shape
    torch.Size([5, 1202])
    """

    origin: Tensor

    def __init__(self, encoder: nn.Module, n_index: int = 1) -> None:
        super().__init__()
        self.encoder = encoder
        self.slope = nn.Parameter(torch.zeros(n_index))
        self.register_buffer("origin", torch.full((n_index,), math.nan))

    def angle(self, index: Tensor) -> Tensor:
        """The angle in radians for each row of the standardized index."""
        return _ANGLE_GAIN * ((index - self.origin.nan_to_num()) * self.slope).sum(-1)

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        if self.training:
            # The first batch is from the source. If the slope also rotated the source, the task
            # loss would hold it at zero.
            self.origin = torch.where(self.origin.isnan(), index.mean(0), self.origin)
        features: Tensor = self.encoder(rotate(x, self.angle(index)))
        return features


def rotate(images: Tensor, radians: Tensor) -> Tensor:
    """Rotate images (samples, channels, height, width) counterclockwise, each by its own angle.

    Examples
    --------
    >>> import torch
    >>> rotate(torch.tensor([[[[1.0, 2], [3, 4]]]]), torch.tensor([torch.pi / 2])).round()
    tensor([[[[2., 4.],
              [1., 3.]]]])
    """
    cos, sin = radians.cos(), radians.sin()
    aspect = images.shape[2] / images.shape[3]
    matrix = torch.stack([cos, -sin * aspect, 0 * cos, sin / aspect, cos, 0 * cos], 1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
