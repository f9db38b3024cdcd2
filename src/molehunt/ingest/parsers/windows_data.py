"""Reads the data fields of a Windows event from exports that hold them only as XML, as JSON text or in the message."""

import polars as pl
from polars import col

TARGET_SECTION = "New Logon|Account For Which Logon Failed|Account Information|Account Whose Credentials Were Used"
# For each data field, the section and the label under which the English message shows it.
DATA_LABELS = {
    "SubjectUserSid": ("Subject", "Security ID"),
    "SubjectUserName": ("Subject", "Account Name"),
    "SubjectDomainName": ("Subject", "Account Domain|Domain Name"),
    "TargetUserSid": (TARGET_SECTION, "Security ID"),
    "TargetUserName": (f"{TARGET_SECTION}|Group", "Account Name|Group Name"),
    "TargetDomainName": (TARGET_SECTION, "Account Domain|Supplied Realm Name"),
    "LogonType": (None, "Logon Type"),
    "IpAddress": (None, "Source Network Address|Client Address|Source Address"),
    "Status": (None, "Status|Result Code|Failure Code|Error Code"),
    "SubStatus": (None, "Sub Status"),
    "ObjectType": (None, "Object Type"),
    "ObjectName": (None, "Object Name"),
    "RelativeTargetName": (None, "Relative Target Name"),
    "ShareName": (None, "Share Name"),
    "AccessMask": (None, "Access Mask"),
    "DeviceId": (None, "Device ID"),
    "ClassName": (None, "Class Name"),
    "MemberName": ("Member", "Account Name"),
    "MemberSid": ("Member", "Security ID"),
}


def extract_data_field(name: str) -> pl.Expr:
    """Return the column `name`, or else its value in the column `payload`, or else in the column `message`."""
    section, label = DATA_LABELS[name]
    # EventData lists names and values. UserData, as in event 1102, has one element or key for each field.
    payload_prefix = rf"""Name"?\s*[:=]\s*["']{name}["'](?:>|\}}?,\s*"#text":\s*")|<{name}>|"{name}":\s*["]"""
    payload_value = col("payload").str.extract(rf'(?:{payload_prefix})([^<"]+)')
    section_prefix = rf"(?:{section}):\s*?\n(?:[ \t]+\S.*\n)*?[ \t]+" if section else r"(?m)^\s*"
    label_pattern = rf"{section_prefix}(?:{label}):"
    if name == "TargetUserName":  # event 4776 has no sections
        label_pattern = rf"(?:{label_pattern}|Logon Account:)"
    return pl.coalesce(name, payload_value, col("message").str.extract(rf"{label_pattern}[ \t]*(\S(?:.*\S)?)"))
