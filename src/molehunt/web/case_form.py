"""The fields of the forms that act on a case."""

from datetime import date
from typing import Literal

from pydantic import BaseModel

from molehunt.cases.verdicts import Verdict


class CaseForm(BaseModel):
    """`who` is the pseudonym, `seen` the last alert's day, and `revision` the `Case.revision` that the page showed.

    `then` selects the redirect. `real_names` is true only for the button "Export with real names". An empty
    `suppression_days` stands for the default, and an empty `assignee` for nobody.
    """

    act: Verdict | Literal["undo", "reveal", "export", "assign", "comment"]
    who: str
    seen: date
    revision: int = 0
    note: str = ""
    entry: int | None = None
    assignee: str = ""
    suppression_days: int | Literal[""] = ""
    then: Literal["queue", "next", "case"] = "case"
    real_names: bool = False
