"""Convert to and from Qiskit. Wire k stays qubit k, so matrices have their qubits reversed."""

from tnvm.support.extras import require

require("qiskit", "qiskit")

from tnvm.interop.qiskit.backends import from_backend  # noqa: E402
from tnvm.interop.qiskit.optimization import TnvmOptimization  # noqa: E402
from tnvm.interop.qiskit.reader import from_qiskit  # noqa: E402
from tnvm.interop.qiskit.transpilation import transpile  # noqa: E402
from tnvm.interop.qiskit.writer import to_qiskit  # noqa: E402

__all__ = ["TnvmOptimization", "from_backend", "from_qiskit", "to_qiskit", "transpile"]
