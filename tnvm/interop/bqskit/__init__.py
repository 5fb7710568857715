"""Fit BQSKit's circuits with tnvm, and convert to and from them. Its wire order is tnvm's."""

from tnvm.support.extras import require

require("bqskit.ir", "bqskit")

from tnvm.interop.bqskit.instantiater import Instantiater  # noqa: E402
from tnvm.interop.bqskit.reader import from_bqskit  # noqa: E402
from tnvm.interop.bqskit.workflows import accelerate  # noqa: E402
from tnvm.interop.bqskit.writer import to_bqskit  # noqa: E402

__all__ = ["Instantiater", "accelerate", "from_bqskit", "to_bqskit"]
