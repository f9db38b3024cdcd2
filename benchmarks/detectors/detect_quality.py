"""The detector's quality on directories in the layout of a CERT release, with one alert a day.

usage: detect_quality.py RELEASE... [--since DAY] [--train-until DAY]
"""

import argparse
import tempfile
from pathlib import Path

import molehunt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", type=Path, nargs="+")
    parser.add_argument("--since", help="the first day to judge")
    parser.add_argument("--train-until", help="learn from the labels before this day")
    arguments = parser.parse_args()
    print("| Set | Attacks caught | False alerts | Median delay, days | Average precision | ROC AUC |")
    for release in arguments.releases:
        with tempfile.TemporaryDirectory() as run:
            labels = release / "answers" if arguments.train_until else None
            molehunt.detect(release, run, budget=1, labels=labels, train_until=arguments.train_until)
            quality = molehunt.evaluate(run, release / "answers", since=arguments.since).quality
        counts = f"{quality.caught} of {quality.attacks} | {quality.false_alerts} | {quality.median_delay_days}"
        print(f"| {release.name} | {counts} | {quality.average_precision:.3f} | {quality.roc_auc:.3f} |")


if __name__ == "__main__":
    main()
