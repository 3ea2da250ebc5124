"""The histogram's worst error and widest bounds on each score family: `python -m benchmarks.accuracy [ROWS]`."""

import sys

from tests.support.families import FAMILIES, errors


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print("| Scores | AUROC error | AUROC bounds | AP error | AP bounds |\n| --- | --- | --- | --- | --- |")
    for family in FAMILIES:
        found = list(errors(family, rows, seed=2027))
        cells = []
        for metric in ("auroc", "average_precision"):
            runs = [run for run in found if run[1] == metric]
            if not all(low - 1e-12 <= exact <= high + 1e-12 for _, _, exact, _, (low, high) in runs):
                raise SystemExit(f"The bounds miss the exact {metric} on {family.__name__}.")
            cells.append(max((abs(ours - exact), stream) for stream, _, exact, ours, _ in runs))
            cells.append(max((high - low, stream) for stream, _, _, _, (low, high) in runs))
        print(f"| {family.__name__} | {' | '.join(f'{value:.1e} ({stream})' for value, stream in cells)} |", flush=True)


if __name__ == "__main__":
    main()
