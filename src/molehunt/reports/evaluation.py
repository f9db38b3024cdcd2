"""The plots of an evaluation, as SVG files."""

from pathlib import Path

import altair as alt
import polars as pl

from molehunt.evaluation.quality import DetectionQuality

COLOUR = "#b4451f"


def write_evaluation_plots(quality: DetectionQuality, output_directory: Path) -> None:
    origin = pl.DataFrame({"caught": [0], "false_alerts": [0]})
    caught = pl.concat([origin, quality.by_threshold.drop("score")], how="vertical_relaxed")
    unit_scale = alt.Scale(domain=[0, 1])
    integer_axis = alt.Axis(tickMinStep=1, format="d")
    plots = {
        "precision-recall": _create_step_chart(
            quality.precision_recall, f"Average precision {quality.average_precision:.3f}"
        ).encode(
            alt.X("recall:Q", title="Recall of malicious user-days", scale=unit_scale),
            alt.Y("precision:Q", title="Precision", scale=unit_scale),
        ),
        "roc": _create_step_chart(quality.roc, f"ROC AUC {quality.roc_auc:.3f}").encode(
            alt.X(
                "false_positive_rate:Q",
                title="Fraction of benign user-days flagged (log scale)",
                scale=alt.Scale(type="symlog", constant=1e-5, domain=[0, 1]),
                axis=alt.Axis(values=[0, 1e-4, 1e-3, 1e-2, 0.1, 1], format=".2~%"),
            ),
            alt.Y("true_positive_rate:Q", title="Fraction of malicious user-days flagged", scale=unit_scale),
        ),
        "caught": _create_step_chart(caught, f"{quality.caught} of {quality.attacks} attacks caught").encode(
            alt.X(
                "false_alerts:Q",
                title="False alerts",
                scale=alt.Scale(domain=[0, quality.false_alerts + 1]),
                axis=integer_axis,
            ),
            alt.Y("caught:Q", title="Attacks caught", scale=alt.Scale(domain=[0, quality.attacks]), axis=integer_axis),
        ),
    }
    for name, plot in plots.items():
        plot.save(output_directory / f"{name}.svg")


def _create_step_chart(points: pl.DataFrame, title: str) -> alt.Chart:
    chart = alt.Chart(alt.Data(values=points.with_row_index().to_dicts()), title=title, width=420, height=300)  # type: ignore[no-untyped-call]
    return chart.mark_line(color=COLOUR, interpolate="step-before").encode(order="index:Q")
