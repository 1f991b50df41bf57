"""Compare the methods of a TOML file on its data, and print the summary."""

import argparse
import sys

from skda.experiments import compare, read_config


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m skda.experiments", description=__doc__)
    parser.add_argument("config", help="a TOML file, or a bundled one: toys, digits, office")
    parser.add_argument("--folder", help="output directory; runs stored there are not repeated")
    parser.add_argument("--seeds", type=int, help="number of seeds")
    parser.add_argument("--n-jobs", type=int, help="number of parallel runs")
    parser.add_argument("--retry-failed", action="store_true", default=None)
    options = {k: v for k, v in vars(parser.parse_args(arguments)).items() if v is not None}
    try:
        settings = read_config(options.pop("config")) | options
        comparison = compare(**settings)
    except (OSError, TypeError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Interrupted. Run the same command to resume.\n")
    print(f"{comparison.to_markdown()}\nThe results are in {settings['folder']}")
    return int(comparison.runs["error"].notna().any())


if __name__ == "__main__":
    sys.exit(main())
