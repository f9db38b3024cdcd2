"""Roles, and the permissions that each grants."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from fastapi import HTTPException

from molehunt.core.errors import MolehuntError
from molehunt.pipeline.case_service import resolve_analyst_name


class Permission(StrEnum):
    VIEW = "view"  # read pages under pseudonyms
    TRIAGE = "triage"  # judge, undo, assign, comment, and export under pseudonyms
    REVEAL = "reveal"  # anything that connects a real name with a pseudonym


class Role(StrEnum):
    VIEWER = "viewer"
    ANALYST = "analyst"
    INVESTIGATOR = "investigator"


ROLE_PERMISSIONS = {
    Role.VIEWER: {Permission.VIEW},
    Role.ANALYST: {Permission.VIEW, Permission.TRIAGE},
    Role.INVESTIGATOR: {Permission.VIEW, Permission.TRIAGE, Permission.REVEAL},
}


@dataclass(frozen=True)
class Member:
    """An authenticated member of the team. The audit log records `name`."""

    name: str
    role: Role

    def has_permission(self, permission: Permission | str) -> bool:
        """Templates pass `permission` as a string."""
        return Permission(permission) in ROLE_PERMISSIONS[self.role]

    def require_permission(self, permission: Permission) -> None:
        if not self.has_permission(permission):
            roles = " or ".join(role for role in Role if permission in ROLE_PERMISSIONS[role])
            raise HTTPException(403, f"This requires the role {roles}, and yours is {self.role}. Nothing was changed.")


def assign_roles(
    viewers: Sequence[str], analysts: Sequence[str], investigators: Sequence[str], *, has_proxy_identity: bool
) -> dict[str, Role]:
    """Return each member's role by name. Without any name, the operating-system user is the only member.

    A server with login links that names only `analysts` does not use roles, and all of them are investigators.
    """
    if not (viewers or investigators or has_proxy_identity):
        names = [resolve_analyst_name(name) for name in analysts] or [resolve_analyst_name(None)]
        return dict.fromkeys(names, Role.INVESTIGATOR)
    roles: dict[str, Role] = {}
    for role, role_names in {Role.INVESTIGATOR: investigators, Role.ANALYST: analysts, Role.VIEWER: viewers}.items():
        for name in map(resolve_analyst_name, role_names):
            if roles.setdefault(name, role) != role:
                raise MolehuntError(f"{name!r} is named as both {roles[name]} and {role}. Give each member one role.")
    if not roles:
        raise MolehuntError("identity_header requires at least one viewer, analyst or investigator.")
    return roles
