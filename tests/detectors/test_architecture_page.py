import re
from pathlib import Path

from office import get_workday
from tenant import Tenant, format_account

import molehunt
from molehunt.detectors.registry import DETECTORS

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
SOURCE_DIRECTORY = Path(molehunt.__file__).parent


def test_every_module_and_symbol_on_the_page_exists():
    references = re.findall(r"`([\w/]+/\w+\.py)(?::(\w+))?`", PAGE)
    assert len(references) > 30
    for path, symbol in references:
        assert re.search(rf"(?m)^(def |class )?{symbol}\b", (SOURCE_DIRECTORY / path).read_text("utf-8")), symbol


def test_the_worked_example_raises_the_alert_that_the_page_quotes():
    namespace = {}
    exec(re.search(r"(?s)```python\n(.*?)```", PAGE)[1], namespace)
    tenant = Tenant(12, 25)
    for number in range(3):
        tenant.add_event(format_account(1), 22, "11:00", "delete", url=f"/backups/{number}.tar")
    columns = {name: name for name in ("time", "user", "action", "outcome", "to")} | {"target": "url"}
    actions = {"logon": "logon", "delete": "cloud delete"}
    settings = molehunt.Settings(sources=[{"columns": columns, "actions": actions}])
    DETECTORS.append(namespace["BackupDetector"]())
    try:
        result = molehunt.detect(tenant.write_logs(), "run", config=settings)
    finally:
        DETECTORS.pop()
    assert result.alerts.select("user", "day").rows() == [("USR001", get_workday(22))]
    assert result.alerts["reasons"][0].startswith("Deleted 3 backups in /backups, at 11:00.")
    assert "Deleted 3 backups in /backups" in result.report.read_text("utf-8")
