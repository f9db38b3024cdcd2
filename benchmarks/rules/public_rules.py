"""How many rules of a SigmaHQ checkout load. Usage: public_rules.py SIGMA_DIRECTORY [--fill-placeholders]"""

import sys
from collections import Counter
from pathlib import Path

import yaml

from molehunt.core.errors import MolehuntError
from molehunt.core.settings import RuleSource
from molehunt.rules.loader import load_rules
from molehunt.rules.placeholders import PLACEHOLDER

# The product, and the start of the service, of the sources that public rules are written for.
SOURCES = [
    ("m365", ""),
    ("azure", "signinlogs"),
    ("azure", "auditlogs"),
    ("okta", ""),
    ("gcp", "google_workspace"),
    ("aws", "cloudtrail"),
    ("github", ""),
    ("windows", "security"),
]


def list_public_rules(directory: Path) -> dict[Path, str]:
    """Return the source of each rule file under `directory` that is for one of SOURCES."""
    sources = {}
    for path in sorted(directory.glob("rules*/**/*.yml")):
        attributes = next(yaml.load_all(path.read_text("utf-8"), yaml.CSafeLoader)).get("logsource", {})
        for product, service in SOURCES:
            if attributes.get("product") == product and attributes.get("service", "").startswith(service):
                sources[path] = f"{product} {service}"
    return sources


def main() -> None:
    sources = list_public_rules(Path(sys.argv[1]))
    loaded_paths = set()
    for path in sources:
        try:
            names = PLACEHOLDER.findall(path.read_text("utf-8")) if "--fill-placeholders" in sys.argv else []
            load_rules([RuleSource(path=str(path), placeholders=dict.fromkeys(names, ("10.0.0.1",)))])
            loaded_paths.add(path)
        except MolehuntError as error:
            print(error)
    directories = {path: path.relative_to(sys.argv[1]).parts[0] for path in sources}
    for groups in (sources, directories):
        loaded_counts = Counter(groups[path] for path in loaded_paths)
        for group, count in Counter(groups.values()).items():
            print(f"{group}: {loaded_counts[group]} of {count}")
    print(f"All: {len(loaded_paths)} of {len(sources)}")


if __name__ == "__main__":
    main()
