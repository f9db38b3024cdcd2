"""Lookup of methods by name. Modules are imported on first use, so only neural methods need PyTorch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from molehunt.core.errors import MolehuntError, require_extra


@dataclass(frozen=True)
class Registry:
    """`modules` maps each name to its module in `package`. `noun` names the kind of method in error messages."""

    noun: str
    package: str
    modules: dict[str, str]

    def __iter__(self) -> Iterator[str]:
        return iter(self.modules)

    def normalize_name(self, raw_name: str) -> str:
        name = raw_name.strip().lower().replace("_", "-")
        if name not in self.modules:
            raise MolehuntError(f"There is no {self.noun} {raw_name!r}. Choose from {', '.join(self)}.")
        return name

    def load_module(self, raw_name: str) -> ModuleType:
        with require_extra(f"The {self.noun} {raw_name}"):
            return import_module(f"{self.package}.{self.modules[self.normalize_name(raw_name)]}")

    def resolve_name(self, raw_name: str) -> str:
        """Return the canonical name, after checking that its module can be imported."""
        self.load_module(raw_name)
        return self.normalize_name(raw_name)

    def resolve_names(self, raw_names: str | Iterable[str]) -> tuple[str, ...]:
        """Resolve a list, a comma-separated string or "all" to distinct canonical names."""
        names = [name for name in (raw_names.split(",") if isinstance(raw_names, str) else raw_names) if name.strip()]
        if [name.strip().lower() for name in names] == ["all"]:
            names = list(self)
        return tuple(dict.fromkeys(self.resolve_name(name) for name in names or [""]))
