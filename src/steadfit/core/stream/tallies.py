"""What one judged row adds to a pass: a count, or a weight."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import loop

U = np.uint64
NONE = np.empty(0)  # stands for a factor of each row where all are 1
TRUSTED, OFF_CURVE, REJECTED, FAR, UNCOUNTED = range(5)  # the columns of the counts
COLUMNS = np.array(
    [TRUSTED, OFF_CURVE, OFF_CURVE, REJECTED, REJECTED, OFF_CURVE, FAR, REJECTED, UNCOUNTED], U
)  # by reason


@loop
def count_rows(cell: Array, reason: Array, say: Array, counts: Array) -> None:
    """Rows whose `say` is 0 do not count. It is empty if all do."""
    for i in range(len(cell)):
        if not len(say) or say[i] > 0:
            counts[U(cell[i]), COLUMNS[reason[i]]] += 1


@loop
def weigh_in(per_variance: Array, cell: Array, scale: Array, quietest: float, say: Array, trust: Array) -> None:
    """Turns each row's trust into its weight in the fit. `say` is empty if all rows count alike."""
    for i in range(len(cell)):
        trust[i] *= per_variance[U(cell[i])]
    for i in range(len(cell)):
        noise = scale[i] if scale[i] > quietest else quietest
        trust[i] /= noise * noise
    for i in range(len(say)):
        trust[i] *= say[i]
