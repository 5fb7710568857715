"""Why a fit or a search ended."""

import enum


class Status(enum.Enum):
    """Why a fit or a search ended."""

    CONVERGED = "converged"
    OUT_OF_STARTS = "out of starts"
    TIMED_OUT = "timed out"
    STALLED = "stalled"  # only compress: it stopped gaining, short of max_infidelity
    STOPPED = "stopped"
    INVALID = "invalid"  # only in a slot of instantiate_many
