"""Selection of the events to show when an alert has more than fit on a page."""

import polars as pl
from polars import col

# When the reasons' own events exceed the limit, this fraction of it is reserved for the events around them.
CONTEXT_FRACTION = 0.25
ORIGIN_COLUMNS = ("address", "country", "machine")
IS_EVIDENCE = col("reasons").list.len() > 0


def select_events(events: pl.DataFrame, max_count: int) -> pl.Series:
    """Return a mask of at most `max_count` of an alert's `events`, which are in time order.

    The events of the reasons come first: all if they fit, otherwise an equal number for each reason, always with its
    first and last. The others follow, with one of each action before more of any. Within a group, events from the
    origin of the first reason's events come first, and then those nearest to them in time.
    """
    if events.height <= max_count:
        return pl.repeat(True, events.height, eager=True)
    ranked = _sort_by_relevance(events.with_row_index())
    evidence = _order_evidence(ranked.filter(IS_EVIDENCE))
    is_first_of_action = pl.struct("kind", "action").is_first_distinct()
    context = ranked.remove(IS_EVIDENCE).sort(~is_first_of_action, maintain_order=True)["index"]
    if evidence.len() > max_count:
        evidence = evidence.head(max_count - min(context.len(), int(CONTEXT_FRACTION * max_count)))
    selected = pl.concat([evidence, context]).head(max_count)
    return pl.repeat(False, events.height, eager=True).scatter(selected, True)


def _order_evidence(events: pl.DataFrame) -> pl.Series:
    """Return the `index` of each event, in round-robin order over reasons, starting with each one's first and last."""
    pairs = events.select("index", "reasons").explode("reasons")
    is_boundary = (col("index") == col("index").min()) | (col("index") == col("index").max())
    pairs = pairs.sort(~is_boundary.over("reasons"), maintain_order=True)
    return pairs.sort(pl.int_range(pl.len()).over("reasons"), "reasons")["index"].unique(maintain_order=True)


def _sort_by_relevance(events: pl.DataFrame) -> pl.DataFrame:
    """The anchors are the events of the first reason that has any. Without anchors, both ends of the day come first."""
    first_reason = col("reasons").list.min()
    is_anchor = first_reason.eq_missing(first_reason.min()) & IS_EVIDENCE
    anchor_time = pl.when(is_anchor).then("time")
    distance = pl.min_horizontal(col("time") - anchor_time.forward_fill(), anchor_time.backward_fill() - col("time"))
    shared_origin_count = pl.sum_horizontal(
        col(name).is_in(col(name).filter(is_anchor).drop_nulls().implode()) for name in ORIGIN_COLUMNS
    )
    distance_to_end = pl.min_horizontal(col("index"), col("index").reverse())
    return events.sort(shared_origin_count, distance, distance_to_end, "index", descending=[True, False, False, False])
