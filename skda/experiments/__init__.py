"""Compare methods over tasks and seeds, from Python or from a file."""

from skda._utils.exports import set_public_module
from skda.experiments._compare import compare
from skda.experiments._comparison import Comparison
from skda.experiments._config import read_config
from skda.experiments._methods import Method as Method
from skda.experiments._methods import method_names

__all__ = ["Comparison", "compare", "method_names", "read_config"]

set_public_module(__name__)
