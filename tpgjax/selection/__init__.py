"""Which roots survive: one file a scheme."""

from tpgjax.selection.lexicase import lexicase
from tpgjax.selection.tournament import tournament
from tpgjax.selection.truncation import truncation

SELECTIONS = {"truncation": truncation, "tournament": tournament, "lexicase": lexicase}
