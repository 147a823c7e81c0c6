"""The `shoal` command."""

import argparse
import sys
from collections.abc import Sequence

import jax

from shoal._bench import command as bench


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="shoal", description="Batched linear algebra for JAX.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    summary = "time Shoal beside JAX, and PyTorch if it is installed, on JAX's default device"
    bench_parser = commands.add_parser("bench", help=summary, description=summary)
    bench.add_arguments(bench_parser)
    bench_parser.set_defaults(run=bench.run)

    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except (ModuleNotFoundError, OSError, jax.errors.JaxRuntimeError) as error:
        print(f"shoal: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
