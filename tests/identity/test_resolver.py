import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from office import Office, get_workday

import molehunt
from molehunt import MolehuntError, Settings


def resolve_accounts(*accounts, directory=(), **settings):
    """Return the user of each of `accounts`, in order."""
    office = Office()
    for minute, account in enumerate(accounts):
        office.add_event("logon", account, 0, f"{9 + minute // 60:02}:{minute % 60:02}", "Logon", pc="PC")
    log_directory = office.write_logs("logs")
    for number, text in enumerate([directory] if isinstance(directory, str) else directory):
        (log_directory / f"staff{number}.csv").write_text(text, "utf-8")
    return molehunt.events(log_directory, config=Settings(**settings)).table["user"].to_list()


@given(st.permutations([r"CORP\ann", "Ann@corp.example", "ann", "ann@other.example"]))
def test_notations_of_one_name_are_one_user_but_not_in_another_domain(accounts):
    assert resolve_accounts(*accounts) == ["ANN@OTHER.EXAMPLE" if "other" in account else "ANN" for account in accounts]


@pytest.mark.parametrize(
    "account",
    [r"corp.example\ann", "ann@CORP.local", "ann@corp.onmicrosoft.com", "i:0#.f|membership|ann@corp.example", r".\ann"],
)
def test_other_notations_of_an_internal_account_resolve_to_its_user(account):
    assert resolve_accounts(account, "ann@corp.example", "bob@corp.example") == ["ANN", "ANN", "BOB"]


@pytest.mark.parametrize(
    "external_account",
    [r"OTHER\ann", r"PC-7\ann", "ann@corp.evil.example", "ann@corp.example.net", "ann@eu.corp.example"],
)
def test_the_same_name_in_an_external_domain_is_another_user(external_account):
    users = resolve_accounts(external_account, r"CORP\ann", "ann@corp.example", "bob@corp.example")
    assert users == [external_account.upper(), "ANN", "ANN", "BOB"]


def test_a_guest_is_known_by_their_own_address():
    guest = "ann_other.example#EXT#@corp.onmicrosoft.com"
    users = resolve_accounts(guest, "ann@other.example", "ann@corp.example", "bob@corp.example")
    assert users == ["ANN@OTHER.EXAMPLE", "ANN@OTHER.EXAMPLE", "ANN", "BOB"]


def test_ambiguous_accounts_are_not_merged():
    assert len(set(resolve_accounts("ann", "ann@one.example", "ann@other.example"))) == 3
    assert resolve_accounts(r"AD\ann", "ann@corp.example") == ["ANN", "ANN@CORP.EXAMPLE"]
    assert resolve_accounts("ann@other.example", "ann", "bob", "cy", "di", "ed")[:2] == ["ANN@OTHER.EXAMPLE", "ANN"]


def test_unlike_windows_and_mail_domains_are_joined_by_the_names_they_share():
    names = ["ann", "bob", "cy", "di", "ed"]
    users = resolve_accounts(*(rf"AD\{name}" for name in names), *(f"{name}@corp.example" for name in names))
    assert users == [name.upper() for name in names] * 2


def test_the_settings_state_domains():
    accounts = "ann@one.example", "ann@two.example", "ann@other.example", "bob@other.example", "cy@other.example"
    users = resolve_accounts(*accounts, mail_domains=["one.example"], account_domains=["two.example"])
    assert users[:3] == ["ANN", "ANN", "ANN@OTHER.EXAMPLE"]


@pytest.mark.parametrize(
    "account",
    [
        r"CORP\PC-17$",
        r"NT AUTHORITY\SYSTEM",
        "svc-backup",
        "sql_svc@corp.example",
        "app@sharepoint",
        "DWM-2",
        "S-1-5-18",
        "Debian-gdm",
    ],
)
def test_machines_and_services_are_not_people(account):
    assert resolve_accounts(account, "ann") == [None, "ANN"]


def test_users_whose_names_only_look_like_services_are_kept():
    accounts = ["SVC0123", "DWM0001", "SYSTEMA", "SERVICES", "ROOT"]
    assert resolve_accounts(*accounts) == accounts


def test_the_settings_decide_which_accounts_are_human():
    users = resolve_accounts(r"CORP\kiosk1", "svc-ann", "svc-backup", not_people=["kiosk*"], also_people=["svc-ann"])
    assert users == [None, "SVC-ANN", None]


def test_a_service_stays_out_of_the_queue_and_is_counted():
    office = Office(people=30, days=45)
    for day in range(45):
        office.add_workday("svc-backup", day, mails=0)
    for user in ("svc-backup", "USR003"):
        office.add_usb_exfiltration(user, 44)
    result = molehunt.detect(office.write_logs("logs"), "run", budget=5, config=Settings(threshold=-3))
    assert set(result.alerts["user"]) == {"USR003"}
    assert "SVC-BACKUP" not in result.scores["user"]
    assert "Events of machine and service accounts, not scored: 109. Accounts: 1." in result.intake.notes


def test_logs_without_a_user_are_an_error_that_says_so():
    office = Office()
    office.add_usb_activity("-", 0)
    with pytest.raises(MolehuntError, match=r"no activity of a user.*Events with no user: 2\."):
        molehunt.detect(office.write_logs("logs"), "run")


EXPORTS = {
    "entra": (
        "userPrincipalName,displayName,surname,mail,givenName,objectId,userType,jobTitle,department,usageLocation\n"
        "alee@corp.example,Ann Lee,Lee,ann.lee@corp.example,Ann,11-22,Member,Clerk,Sales,JP\n"
    ),
    "microsoft 365": (
        "Display name,User principal name,Proxy addresses,Title,Country or region\n"
        "Ann Lee,alee@corp.example,SMTP:a+b@corp.example+smtp:ann.lee@corp.example+X500:/o=x/cn=y,Clerk,Japan\n"
    ),
    "active directory": (
        "#TYPE Microsoft.ActiveDirectory.Management.ADUser\n"
        '"DistinguishedName","Name","SamAccountName","EmailAddress","Title","c"\n'
        '"CN=Ann Lee,DC=corp,DC=example","Ann Lee","alee","Ann.Lee@corp.example","Clerk","JP"\n'
    ),
    "okta": (
        "login,firstName,lastName,email,title,timezone,userType,employeeNumber,managerId,manager\n"
        "alee@corp.example,Ann,Lee,ann.lee@corp.example,Clerk,Asia/Tokyo,,17,,\n"
    ),
    "hr": (
        "Staff report\n\nEmployee ID;Worker;Username;Email - Work;Business Title;Time Zone\n"
        "17;Ann Lee;alee;ann.lee@corp.example;Clerk;Tokyo Standard Time\n"
    ),
}


@pytest.mark.parametrize("product", EXPORTS)
def test_a_products_export_gives_aliases_and_zones(product):
    users = resolve_accounts(r"CORP\alee", "Ann.Lee@corp.example", "ann.lee@other.example", directory=EXPORTS[product])
    assert users == ["ALEE", "ALEE", "ANN.LEE@OTHER.EXAMPLE"]
    assert molehunt.events("logs").table["zone"].to_list() == ["Asia/Tokyo", "Asia/Tokyo", "UTC"]


def test_rows_of_several_files_are_one_user():
    files = [
        "sAMAccountName,mail\nalee,ann.lee@corp.example\n",
        "First Name [Required],Last Name [Required],Email Address [Required]\nAnn,Lee,ann.lee@corp.example\n",
        "person,account\nalee,adm-ann\nalee,a@labs.example\n",
    ]
    assert (
        resolve_accounts("adm-ann", "a@labs.example", "ann.lee@corp.example", r"AD\alee", directory=files)
        == ["ALEE"] * 4
    )


def test_an_alias_of_two_rows_resolves_to_neither():
    staff = "user,email,aliases\nann,desk@corp.example,bob\nbob,desk@corp.example,\n"
    assert resolve_accounts("ann", "bob", "desk@corp.example", directory=staff) == ["ANN", "BOB", "DESK"]


def test_equal_names_in_two_internal_domains_stay_separate():
    staff = "userPrincipalName,jobTitle\nann@one.example,Clerk\nann@two.example,Judge\n"
    users = resolve_accounts("ann@one.example", "ann@two.example", "ann", directory=staff)
    assert users == ["ANN@ONE.EXAMPLE", "ANN@TWO.EXAMPLE", "ANN"]


def test_the_directory_marks_services():
    staff = "login,email,userType\nprint,printer@corp.example,Service\nann,ann@corp.example,Employee\n"
    assert resolve_accounts("printer@corp.example", "ann", directory=staff) == [None, "ANN"]


@pytest.mark.parametrize("header", ["employee_name,user_id,O,C,E,A,N", "timestamp,user,email,department"])
def test_other_tables_of_users_are_not_directories(header):
    resolve_accounts("ann", directory=f"{header}\n" + ",".join("x" * len(header.split(","))) + "\n")
    assert [file.format for file in molehunt.events("logs").intake.files if "staff" in file.file] != ["directory"]


@pytest.mark.parametrize(
    "supervisor", ["Bo Ng", "Bo\xa0 Ng", "bo.ng@corp.example", "9", '"CN=Bo Ng,OU=Staff,DC=corp,DC=example"']
)
def test_a_supervisor_is_found_however_they_are_named(supervisor):
    office = Office()
    for day in range(15):
        office.add_workday(r"CORP\ann", day)
        office.add_workday("bng@corp.example", day)
    office.add_event("logon", "ann", 14, "12:00", "Logon", pc="PC-bng@corp.example")
    staff = (
        f"sAMAccountName,Name,mail,EmployeeID,Manager\nann,Ann Lee,,8,{supervisor}\nbng,Bo Ng,bo.ng@corp.example,9,\n"
    )
    (office.write_logs("logs") / "staff.csv").write_text(staff)
    days = molehunt.features("logs").table.filter(supervisor_logons=1)
    assert days.select("user", "day").rows() == [("ANN", get_workday(14))]


def test_the_report_hides_aliases_and_addresses():
    office = Office(people=30, days=45)
    office.add_usb_exfiltration(
        r"CORP\zorblat", 44, name=r"\\10.20.30.40\Zorblat\for quill.fenwick@corp.example [2001:db8::7] 12:30:00"
    )
    staff = "user,alias,mail\nUSR003,zorblat,quill.fenwick@corp.example\n"
    (office.write_logs("logs") / "staff.csv").write_text(staff)
    result = molehunt.detect("logs", "run", config=Settings(threshold=-3))
    page = Path("run/report.html").read_text("utf-8")
    assert result.alerts["user"].to_list() == ["USR003"]
    assert not re.search(r"(?i)zorblat|quill|fenwick|usr003|10\.20\.30|db8::", page)
    assert f"for {result.shown_as['USR003']}@corp.example" in page
    assert "12:30:00" in page
