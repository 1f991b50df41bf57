"""DALN and MCC+NWD compared with source-only and DANN, on photographs with a pretrained backbone.

    python benchmarks/photographs.py ROOT [--pairs amazon:webcam ...] [--fine-tune 1e-5]

ROOT contains domain/class/image: Office-Caltech, Office-31, Office-Home, ImageCLEF, or VisDA-2017
with `--pairs train:validation`. By default every ordered pair is run on the frozen backbone, whose
features are computed once. `--fine-tune` trains the backbone too, which is slow without a GPU. All
pairs use the same parameters.
"""

from itertools import permutations
from pathlib import Path

import numpy as np
from common import make_parser
from digits import add_training_options, print_comparison
from joblib import Memory

import skda
from skda.datasets import load_image_folders, split_by_domain
from skda.nn import Backbone

NETWORK_PARAMS = {
    "n_networks": 1,
    "hidden_layer_sizes": 256,
    "dropout": 0.5,
    "learning_rate": 1e-3,
    "weight_decay": 10,
}


def compute_features(X, backbone, size):
    return skda.deep.extract_features(Backbone.from_pretrained(backbone, size), X)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("root")
    parser.add_argument("--pairs", nargs="+")
    parser.add_argument("--backbone", default="microsoft/resnet-50")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--fine-tune", type=float, help="the backbone's learning rate")
    parser.add_argument("--workers", type=int, default=0)
    add_training_options(parser, default_steps=200)
    args = parser.parse_args()
    pairs = [pair.split(":") for pair in args.pairs or ()]
    domains = np.unique(pairs) if pairs else None
    images = load_image_folders(args.root, domains=domains, size=args.size)
    X = images.X
    params = dict(NETWORK_PARAMS)
    if args.fine_tune:
        encoder = Backbone.from_pretrained(args.backbone, args.size)
        params |= {"encoder": encoder, "encoder_learning_rate": args.fine_tune}
        params |= {"batch_size": 32, "n_workers": args.workers}
    else:
        memory = Memory(args.results and Path(args.results, "features"), verbose=0)
        X = memory.cache(compute_features)(X, args.backbone, args.size)
    models = {
        "DANN": skda.DANNClassifier(**params),
        "DANN, weight 1": skda.DANNClassifier(adaptation_weight=1, label_shift=None, **params),
        "DALN": skda.DALNClassifier(adaptation_weight=1, **params),
        "MCC+NWD": skda.MCCClassifier(adaptation_weight=1, nwd_weight=0.1, **params),
    }
    tasks = [
        split_by_domain(X, images.y, images.domain, source=source, target=target)
        for source, target in pairs or permutations(np.unique(images.domain).tolist(), 2)
    ]
    print_comparison(args, models, tasks)


if __name__ == "__main__":
    main()
