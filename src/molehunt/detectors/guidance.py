"""What an analyst is told about the signals of the built-in detectors, other than rules."""

from typing import NamedTuple


class Guidance(NamedTuple):
    """`title` names the signal's value in a chart. `technique` is the ATT&CK id that an attack of this kind has."""

    title: str
    technique: str | None
    next_step: str


CONFIRM_HOURS = "Check whether the user was on call, travelling or near a deadline, and what they did in those hours."
CONFIRM_MACHINE = "Ask the machine's owner whether they knew of this, and check what was opened or copied there."
CONFIRM_SIGN_IN = "Ask the user whether it was them. If not, revoke the account's sessions and reset its password."
CHECK_APPLICATION = "Check whether the user was given access to the application, and what data it can reach."
CHECK_USB_DRIVE = "Check whether the drive is the organisation's, and whether confidential files were copied to it."
CHECK_BLOCKED = "Check what was blocked, and whether the same files left by another channel afterwards."
CHECK_DELETIONS = "Check whether others need the deleted items, and preserve them before their backup expires."
CHECK_WORKLOAD = "Check whether a new role, project or deadline explains the volume, and whether any of it left."
CHECK_RECIPIENTS = "Check whether the recipients are business contacts or a personal or competitor's address."
CHECK_ATTACHMENTS = "Check whether the attachments are confidential, and whether the recipient is a business contact."
CHECK_SITES = "Check whether the sites offer file storage, webmail or tools, and whether anything was sent to them."
CHECK_UPLOADS = "Check whether the destination is an approved service, and whether the files are confidential."
CHECK_DOWNLOADS = "Check whether the files belong to the user's work, and whether the device is a managed one."
CHECK_SHARES = "Check who received access and whether they have opened the items. Revoke what is not needed."
CHECK_FORWARDING = "Check where the rule sends mail and who created it. Remove it if nobody approved it."
CHECK_GRANTS = "Check who received the privilege, and whether a change request approved it."

# fmt: off
FEATURE_GUIDANCE = {
    "logons": Guidance("Logons", "T1078", "Check whether a script or a second person uses the account."),
    "odd_hour_logons": Guidance("Logons outside usual hours", "T1078", CONFIRM_HOURS),
    "day_off_logons": Guidance("Logons on days off", "T1078", CONFIRM_HOURS),
    "other_machines": Guidance("Other machines used", "T1078", CONFIRM_MACHINE),
    "colleague_logons": Guidance("Logons at colleagues' machines", "T1078", CONFIRM_MACHINE),
    "supervisor_logons": Guidance("Logons at the supervisor's machine", "T1078", CONFIRM_MACHINE),
    "new_country_logons": Guidance("Sign-ins from a new country", "T1078.004", CONFIRM_SIGN_IN),
    "obscure_country_logons": Guidance("Sign-ins from a rare country", "T1078.004", CONFIRM_SIGN_IN),
    "new_applications": Guidance("New applications", "T1078.004", CHECK_APPLICATION),
    "obscure_applications": Guidance("New, rarely used applications", "T1078.004", CHECK_APPLICATION),
    "failures_before_success": Guidance("Failed logons before a success", "T1110", CONFIRM_SIGN_IN),
    "new_country_failures": Guidance("Failed logons from a new country", "T1110", CONFIRM_SIGN_IN),

    "usb_connects": Guidance("USB drive connections", "T1052.001", CHECK_USB_DRIVE),
    "odd_hour_usb": Guidance("USB connections outside usual hours", "T1052.001", CHECK_USB_DRIVE),
    "other_machine_usb": Guidance("USB connections to other machines", "T1052.001", CONFIRM_MACHINE),
    "supervisor_usb": Guidance("USB connections to the supervisor's machine", "T1052.001", CONFIRM_MACHINE),

    "file_work": Guidance("Files opened or changed", "T1005", CHECK_WORKLOAD),
    "usb_copies": Guidance("Files copied to USB", "T1052.001", CHECK_USB_DRIVE),
    "failed_usb_copies": Guidance("Failed copies to USB", "T1052.001", CHECK_BLOCKED),
    "program_copies": Guidance("Programs copied by USB", "T1091",
                               "Identify the programs, and check whether they were run on any machine."),
    "file_deletes": Guidance("Files deleted", "T1485", CHECK_DELETIONS),
    "failed_file_deletes": Guidance("Failed deletions", "T1485",
                                    "Check whose files they are, and whether a later attempt succeeded."),
    "prints": Guidance("Files printed", "T1052", "Check whether the printed files are confidential."),
    "failed_prints": Guidance("Failed print jobs", "T1052", CHECK_BLOCKED),

    "mails": Guidance("Mails sent", "T1048", CHECK_RECIPIENTS),
    "odd_hour_mails": Guidance("Mails outside usual hours", "T1078", CONFIRM_HOURS),
    "largest_audience": Guidance("Most recipients of one mail", "T1534",
                                 "Check what the mail said, and whether the account's owner sent it."),
    "outside_mails": Guidance("Mails to outsiders", "T1048", CHECK_RECIPIENTS),
    "outside_attachments": Guidance("Attachments to outsiders", "T1048", CHECK_ATTACHMENTS),
    "new_contacts": Guidance("New outside contacts", "T1048", CHECK_RECIPIENTS),
    "private_mails": Guidance("Outside mails with no colleague on copy", "T1048", CHECK_RECIPIENTS),
    "private_attachments": Guidance("Attachments with no colleague on copy", "T1048", CHECK_ATTACHMENTS),
    "new_contact_thread": Guidance("Mails so far to one new contact", "T1048", CHECK_RECIPIENTS),

    "web_requests": Guidance("Web requests", "T1119", "Check whether a script made the requests, and to which sites."),
    "new_sites": Guidance("Sites visited for the first time", "T1567", CHECK_SITES),
    "recent_sites": Guidance("Recently found sites visited", "T1567", CHECK_SITES),
    "obscure_sites": Guidance("New, rarely visited sites", "T1567", CHECK_SITES),
    "downloads": Guidance("Web downloads", "T1105", "Check whether the downloads are programs or internal documents."),
    "uploads": Guidance("Files uploaded", "T1567", CHECK_UPLOADS),
    "failed_uploads": Guidance("Failed uploads", "T1567", CHECK_BLOCKED),
    "recent_site_uploads": Guidance("Uploads to recently found sites", "T1567", CHECK_UPLOADS),
    "watchlist_visits": Guidance("Visits to watchlist sites", "T1567",
                                 "Check why the site is on the watchlist, and whether anything was sent to it."),

    "cloud_work": Guidance("Cloud actions", "T1530", CHECK_WORKLOAD),
    "cloud_refusals": Guidance("Refused cloud actions", "T1580",
                               "Check what the user tried to reach, and whether they have just changed role."),
    "cloud_downloads": Guidance("Cloud downloads", "T1530", CHECK_DOWNLOADS),
    "odd_hour_downloads": Guidance("Cloud downloads outside usual hours", "T1530", CHECK_DOWNLOADS),
    "cloud_deletes": Guidance("Cloud items deleted", "T1485", CHECK_DELETIONS),
    "outside_shares": Guidance("Items shared with outsiders", "T1567", CHECK_SHARES),
    "new_outside_shares": Guidance("Items shared with new outsiders", "T1567", CHECK_SHARES),
    "anonymous_links": Guidance("Links that anyone can open", "T1567", CHECK_SHARES),
    "forwarding_rules": Guidance("Forwarding rules", "T1114.003", CHECK_FORWARDING),
    "outside_forwarding": Guidance("Forwarding rules to outsiders", "T1114.003", CHECK_FORWARDING),
    "grants": Guidance("Privileges granted", "T1098", CHECK_GRANTS),
    "first_grants": Guidance("Privileges granted for the first time", "T1098", CHECK_GRANTS),
}
# fmt: on

SIGN_IN_TITLES = {
    "impossible_travel": "Minutes between distant sign-ins",
    "dormant_account": "Days without activity",
    "password_spray": "Accounts sprayed from one address",
    "password_spray_success": "Accounts sprayed before a sign-in",
    "brute_force": "Failed sign-ins from one address",
    "brute_force_success": "Failed sign-ins before a success",
}

# By the name of a channel of the context detector.
CHANNEL_TECHNIQUES = {
    "recipient": "T1048",
    "cloud": "T1213",
    "file": "T1039",
    "intranet": "T1213",
    "mailbox": "T1114.002",
    "host": "T1021",
    "application": "T1078.004",
}
# By feature group of the context detector. {nouns} is the plural of the channel's noun.
GROUP_TITLES_AND_STEPS = {
    "areas": (
        "Unfamiliar {nouns}",
        "Ask the user's manager whether a new task or role calls for these {nouns}, and check whether any data left.",
    ),
    "volume": ("{nouns} on days of unusual volume", CHECK_WORKLOAD),
    "hours": ("{nouns} at unusual hours", CONFIRM_HOURS),
    "lookalike": (
        "{nouns} typical of another user",
        "Check whether the user has taken over that colleague's work, or whether the colleague is using this account.",
    ),
}


def build_channel_guidance(channel_name: str, noun: str, group: str) -> Guidance:
    """A channel or group without an entry, as a new one may be, gets no technique or a general next step."""
    title, next_step = GROUP_TITLES_AND_STEPS.get(group, ("Unusual {nouns}", CHECK_WORKLOAD))
    nouns = f"{noun}s"
    return Guidance(
        title.format(nouns=nouns).capitalize(), CHANNEL_TECHNIQUES.get(channel_name), next_step.format(nouns=nouns)
    )
