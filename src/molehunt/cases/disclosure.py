"""Which real names an investigation shows."""

from enum import StrEnum
from typing import override

from molehunt.cases.verdicts import AuditAction
from molehunt.privacy.pseudonyms import NameFormatter, Pseudonymizer


class Disclosure(StrEnum):
    NONE = "none"
    SUBJECT = "subject"  # only the investigated user is named
    EVERYONE = "everyone"

    @property
    def audit_action(self) -> AuditAction:
        return _AUDIT_ACTIONS[self]

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self]

    def includes_level(self, other: Disclosure) -> bool:
        levels = list(Disclosure)
        return levels.index(other) <= levels.index(self)

    def create_formatter(self, pseudonymizer: Pseudonymizer, user: str) -> NameFormatter:
        if self is Disclosure.SUBJECT:
            return SubjectFormatter(pseudonymizer, user)
        return pseudonymizer if self is Disclosure.NONE else NameFormatter()


_AUDIT_ACTIONS: dict[Disclosure, AuditAction] = {
    Disclosure.NONE: "lookup",
    Disclosure.SUBJECT: "search",
    Disclosure.EVERYONE: "search_names",
}
_DESCRIPTIONS = {
    Disclosure.NONE: "everyone under pseudonyms",
    Disclosure.SUBJECT: "other people under pseudonyms",
    Disclosure.EVERYONE: "real names throughout",
}


class SubjectFormatter(NameFormatter):
    """Formats as `pseudonymizer` does, except that it shows the id of `user` in place of their pseudonym."""

    is_pseudonymous = True

    def __init__(self, pseudonymizer: Pseudonymizer, user: str) -> None:
        self._pseudonymizer = pseudonymizer
        self._user = user
        self._pseudonym = pseudonymizer.format_user(user)

    @override
    def format_user(self, user: str) -> str:
        return self._reveal_subject(self._pseudonymizer.format_user(user))

    @override
    def format_machine(self, machine: str) -> str:
        return self._pseudonymizer.format_machine(machine)

    @override
    def format_ip_address(self, address: str) -> str:
        return self._pseudonymizer.format_ip_address(address)

    @override
    def format_addresses(self, addresses: str) -> list[str]:
        return [self._reveal_subject(address) for address in self._pseudonymizer.format_addresses(addresses)]

    @override
    def format_resource(self, resource: str) -> str:
        return self._reveal_subject(self._pseudonymizer.format_resource(resource))

    @override
    def format_message(self, message: str) -> str:
        return self._reveal_subject(self._pseudonymizer.format_message(message))

    @override
    def format_text(self, text: str) -> str:
        return self._reveal_subject(self._pseudonymizer.format_text(text))

    def _reveal_subject(self, text: str) -> str:
        # The id of a user in another domain is an address, and the text already has that domain.
        return text.replace(f"{self._pseudonym}@", f"{self._user.partition('@')[0]}@").replace(
            self._pseudonym, self._user
        )
