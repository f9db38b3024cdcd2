"""The Jinja environment for the alert templates, which report.html and the triage pages share."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial

from jinja2 import Environment

from molehunt.cases.summary import summarize_alert, summarize_case
from molehunt.detectors.contract import SignalDefinition
from molehunt.privacy.pseudonyms import NameFormatter
from molehunt.reports.charts import build_history_chart, build_timeline_chart, build_volume_chart, format_signal_title
from molehunt.reports.document import create_environment
from molehunt.reports.event_rows import build_event_rows
from molehunt.reports.file_names import shorten_file_names


def create_alert_environment(
    formatter: NameFormatter,
    file_names: Collection[str],
    definitions: Mapping[str, SignalDefinition],
    packages: Sequence[str] = (),
) -> Environment:
    """Return an environment that shows identities through `formatter`, and also loads the templates of `packages`.

    `file_names` are those of all log files in the run, and `definitions` those of its signals, by id.
    """
    short_names = shorten_file_names(file_names)

    @cache
    def format_file_name(path: str) -> str:
        # Files and directories may be named after users, so only what tells the files apart is shown.
        return formatter.format_resource(short_names.get(path, path)) if formatter.is_pseudonymous else path

    environment = create_environment(packages)
    environment.filters["file_name"] = format_file_name
    environment.filters["mask_names"] = formatter.format_message
    environment.globals |= {
        "formatter": formatter,
        "signal_definitions": definitions,
        "summarize_alert": partial(summarize_alert, definitions=definitions),
        "summarize_case": partial(summarize_case, definitions=definitions),
        "format_signal_title": partial(format_signal_title, definitions=definitions),
        "build_history_chart": build_history_chart,
        "build_timeline_chart": build_timeline_chart,
        "build_volume_chart": build_volume_chart,
        "build_event_rows": partial(build_event_rows, formatter=formatter),
    }
    return environment
