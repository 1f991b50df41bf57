"""Helpers that the benchmark scripts share. skda is not imported, as skada's processes use them."""

import argparse
import ast
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np

SKADA_SOURCE_DOMAIN = 1
SKADA_TARGET_DOMAIN = -2
_SKADA_MISSING_LABEL = -1


def make_parser(description):
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(description=description, formatter_class=formatter)


def add_seeds_option(parser):
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])


def add_params_option(parser, scope):
    description = f"a dict of estimator parameters, for {scope}"
    parser.add_argument("--params", type=ast.literal_eval, default={}, help=description)


def import_from_directory(module_name, directory):
    sys.dont_write_bytecode = True  # do not write to the data directory
    if directory not in sys.path:
        sys.path.append(directory)
    return import_module(module_name)


def set_supported_params(model, params):
    """Set those of ``params`` that ``model`` has."""
    names = model.get_params().keys() & params.keys()
    return model.set_params(**{name: params[name] for name in names})


def measure_seconds(function, /, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def read_memory_bytes(field):
    """A memory field of /proc/self/status, such as "VmRSS". Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    kibibytes = next(line for line in lines if line.startswith(field)).split()[1]
    return 1024 * int(kibibytes)


def make_process_executor(**options):
    """One new process, which isolates the global settings that importing skada changes."""
    return ProcessPoolExecutor(1, get_context("spawn"), **options)


def make_skada_fit_params(X, y, X_target):
    """skada's ``fit`` takes both domains in one array."""
    return {
        "X": np.r_[X, X_target],
        "y": np.r_[y, np.full(len(X_target), _SKADA_MISSING_LABEL)],
        "sample_domain": np.repeat(
            [SKADA_SOURCE_DOMAIN, SKADA_TARGET_DOMAIN], [len(X), len(X_target)]
        ),
    }
