"""Run benchmarks and print their tables. With --save, docs/performance.md is brought up to date."""

import os

# One thread for every engine, unless a benchmark asks for more. This must precede the imports.
for variable in ("OMP", "OPENBLAS", "MKL", "RAYON", "QULACS"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import argparse
import importlib

from bench import report

TABLES = """
    instantiation evaluation many synthesis recovery optimization large_circuits transpilation
    gate_sets search gradients kernels hard planted wide methods timeouts latency parallel states
    plugin qjit parsers parser_limits soak portability noise observables networks
    compression light_cones
""".split()
NOT_SAVED = {"parser_limits"}  # the page gives only its range


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"{', '.join(TABLES)} (default: the first two)"
    )
    parser.add_argument("--quick", action="store_true", help="fewer samples and smaller sizes")
    parser.add_argument("--save", action="store_true", help="write the tables into the docs")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"there is no table {unknown.pop()}")
    for name in options.tables or TABLES[:2]:
        rows = (module := importlib.import_module(f"bench.{name}")).run(options.quick)
        print(f"\n## {name}\n\n{report.markdown(rows)}", flush=True)
        if options.save and name not in NOT_SAVED:
            report.save(name, rows)
            if hasattr(module, "plot"):
                module.plot(rows)


if __name__ == "__main__":
    main()
