"""The digit and traffic sign experiments of the DANN paper and of ADA, with the built-in CNN.

    python benchmarks/digits.py DIRECTORY [--pairs mnist:usps svhn:mnist ...] [--steps 1000]

The dataset NAME is DIRECTORY/NAME.npz, with X_train, y_train, X_test and y_test, or the images in
DIRECTORY/NAME/train/CLASS and DIRECTORY/NAME/test/CLASS, such as synthetic numbers, synthetic signs
or GTSRB. If neither exists, mnist, mnist_m, usps and svhn are downloaded. Scores are computed on
the target's test images after the last step, and all pairs use the same parameters.
"""

import random
from pathlib import Path

import numpy as np
from common import add_params_option, make_parser
from PIL import Image
from torch.utils.data import Dataset

import skda
from skda import datasets

METHOD_PARAMS = {
    "DANN": {},
    "CDAN": {"critic_layer_sizes": 256},
    "DAN": {},
    "JAN": {},
    "WDGRL": {"adaptation_weight": 0.01},
}


class RandomZoomDataset(Dataset):
    """Scales an image about its center, by a random factor from 0.8 to 1.4 on each access."""

    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = Image.fromarray(self.images[index])
        inverse_scale = 1 / random.uniform(0.8, 1.4)
        left, top = ((1 - inverse_scale) * length / 2 for length in image.size)
        matrix = inverse_scale, 0, left, 0, inverse_scale, top
        return image.transform(image.size, Image.AFFINE, matrix, Image.BILINEAR)


def load_dataset(directory, name):
    archive_path = Path(directory, f"{name}.npz")
    image_directory = Path(directory, name)
    if archive_path.exists():
        return dict(np.load(archive_path))
    if not image_directory.exists():
        return getattr(datasets, f"fetch_{name}")()
    arrays = {}
    for split in ("train", "test"):
        images = datasets.load_image_folders(image_directory, domains=[split], size=32)
        arrays |= {f"X_{split}": np.asarray(images.X), f"y_{split}": images.y}
    return arrays


def make_task(directory, pair, augment):
    source, target = (load_dataset(directory, name) for name in pair.split(":"))
    X = RandomZoomDataset(source["X_train"]) if augment else source["X_train"]
    # The labels are integers in an .npz file, and strings in an image directory.
    y, y_true, y_test = (
        labels.astype(str) for labels in (source["y_train"], target["y_train"], target["y_test"])
    )
    return datasets.Task(X, y, target["X_train"], y_true, X_test=target["X_test"], y_test=y_test)


def add_training_options(parser, default_steps, is_resumable=True):
    parser.add_argument("--steps", type=int, default=default_steps)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1, help="use 1 on a GPU")
    if is_resumable:
        parser.add_argument("--results", help="directory from which an interrupted run resumes")
    add_params_option(parser, "all methods")


def print_comparison(args, models, tasks):
    for model in models.values():
        model.set_params(max_steps=args.steps, **args.params)
    options = {"seeds": args.seeds, "n_jobs": args.jobs, "folder": args.results}
    print(skda.experiments.compare(models, tasks, **options))


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--pairs", nargs="+", default=["mnist:mnist_m", "mnist:usps"])
    parser.add_argument("--methods", nargs="+", default=list(METHOD_PARAMS))
    parser.add_argument(
        "--no-zoom", dest="augment", action="store_false", help="do not augment the source"
    )
    add_training_options(parser, default_steps=1000)
    args = parser.parse_args()
    models = {
        method: getattr(skda, f"{method}Classifier")(**METHOD_PARAMS.get(method, {}))
        for method in args.methods
    }
    tasks = {pair: make_task(args.directory, pair, args.augment) for pair in args.pairs}
    print_comparison(args, models, tasks)


if __name__ == "__main__":
    main()
