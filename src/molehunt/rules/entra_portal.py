"""Gives a row of the Entra portal's audit CSV the nested fields of Graph's record, which are what rules name."""

import re
from collections import defaultdict

from molehunt.rules.raw_record import normalize_key

ACTOR_COLUMNS = ("actor_user_principal_name", "actoruserprincipalname")
TARGET_COLUMN = re.compile(r"target(\d+)(?:modifiedproperty(\d+))?([a-z]+)")
GRAPH_KEYS = {
    "objectid": "id",
    "name": "displayName",
    "displayname": "displayName",
    "userprincipalname": "userPrincipalName",
    "oldvalue": "oldValue",
    "newvalue": "newValue",
}


def add_graph_fields(record: object) -> object:
    """Return `record` with `initiatedBy` and `targetResources` if it is such a row, and else unchanged."""
    if not (isinstance(record, dict) and any(column in record for column in ACTOR_COLUMNS)):
        return record
    row = {normalize_key(column): value for column, value in record.items() if value}
    targets = defaultdict[str, dict[str, object]](dict)
    properties = defaultdict[str, defaultdict[str, dict[str, object]]](lambda: defaultdict(dict))
    for column, value in row.items():
        if match := TARGET_COLUMN.fullmatch(column):
            target_number, property_number, key = match.groups()
            target = targets[target_number]
            (properties[target_number][property_number] if property_number else target)[GRAPH_KEYS.get(key, key)] = (
                value
            )
    user = {"userPrincipalName": row.get("actoruserprincipalname"), "ipAddress": row.get("ipaddress")}
    return record | {
        "activityDisplayName": row.get("activity"),
        "loggedByService": row.get("service"),
        "initiatedBy": {"user": user, "app": {"displayName": row.get("actordisplayname")}},
        "targetResources": [
            target | {"modifiedProperties": list(properties[number].values())} for number, target in targets.items()
        ],
    }
