"""Whether and how a target differs from the source."""

from skda._utils.exports import set_public_module
from skda.diagnosis._diagnose import diagnose
from skda.diagnosis._report import Diagnosis
from skda.diagnosis._shift_type import ShiftAnalysis as ShiftAnalysis
from skda.diagnosis._shift_type import ShiftType as ShiftType

__all__ = ["Diagnosis", "diagnose"]

set_public_module(__name__)
