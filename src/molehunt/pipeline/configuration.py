"""Combines a run's stored configuration with the changes that one `detect` requests."""

import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import ReceiverSettings
from molehunt.core.settings import DEFAULT_SETTINGS_FILE, Settings, load_settings
from molehunt.feedback.walk_forward import Method
from molehunt.ingest.manifest import compute_digest, compute_settings_digest
from molehunt.pipeline.rule_sources import resolve_rules
from molehunt.storage.configuration import DetectOptions, RunConfiguration
from molehunt.storage.run_store import RunStore

PYTHON_ORIGIN = "python"  # the settings_origin of a Settings object


@dataclass(frozen=True)
class ConfigurationChange:
    """The options of one `detect`. None keeps the stored value or, with `reset`, selects the default.

    `names` applies to this command alone, so that real names are never shown unless asked for.
    """

    config: Settings | str | os.PathLike[str] | None = None
    budget: int | None = None
    train_until: date | None = None
    learner: str | None = None
    augmenter: str | None = None
    seed: int | None = None
    exclude: tuple[str, ...] | None = None
    rules: tuple[str, ...] | None = None
    names: bool = False
    reset: bool = False


def resolve_configuration(run: RunStore, change: ConfigurationChange) -> tuple[RunConfiguration, list[str]]:
    """Return the configuration for the next generation of `run`, and notes on what was kept from the current one."""
    stored = RunConfiguration() if change.reset else run.load_configuration()
    settings, origin = _resolve_settings(run, stored, change.config)
    options = _resolve_options(stored.options, change)

    values = stored.options.model_dump() | stored.options.model_dump()["method"]
    defaults = DetectOptions().model_dump() | DetectOptions().model_dump()["method"]
    kept_names = [
        f"--{name.replace('_', '-')}"
        for name in ("budget", "train_until", "learner", "augmenter", "seed", "exclude")
        if getattr(change, name) is None and values[name] != defaults[name]
    ]
    if origin is None and settings != Settings():
        kept_names.append("the settings")
    notes = (
        [f"Kept from the previous run: {', '.join(kept_names)}. --reset restores the defaults."] if kept_names else []
    )
    if origin is None and DEFAULT_SETTINGS_FILE.is_file():
        notes.append(f"{DEFAULT_SETTINGS_FILE} was not used, as the run has other settings. To use it, give --config.")
    settings, rule_notes = resolve_rules(settings, stored.settings, change.rules)
    notes += rule_notes
    origin = origin or stored.settings_origin
    return RunConfiguration(options=options, settings=settings, settings_origin=origin), notes


def resolve_receivers(run: RunStore, config: Settings | str | os.PathLike[str] | None) -> tuple[ReceiverSettings, ...]:
    """Return the receivers that a `detect` with `config` would notify."""
    return _resolve_settings(run, run.load_configuration(), config)[0].notifications


def _resolve_options(stored: DetectOptions, change: ConfigurationChange) -> DetectOptions:
    method = stored.method
    if change.learner is not None or change.augmenter is not None:
        method = Method.from_names(
            method.learner if change.learner is None else change.learner,
            method.augmenter if change.augmenter is None else change.augmenter,
        )
    requested = {name: getattr(change, name) for name in ("budget", "train_until", "seed", "exclude")}
    update = {name: value for name, value in requested.items() if value is not None}
    return stored.model_copy(update=update | {"method": method, "names": change.names})


def _resolve_settings(
    run: RunStore, stored: RunConfiguration, config: Settings | str | os.PathLike[str] | None
) -> tuple[Settings, str | None]:
    """Return the settings and their origin, which is None if the stored settings are kept."""
    if isinstance(config, Settings):
        return config, PYTHON_ORIGIN
    if config is not None:
        return load_settings(config), _compute_origin(Path(config))
    # molehunt.toml is read without being named, so it must not replace settings that came from elsewhere.
    default_origin = _compute_origin(DEFAULT_SETTINGS_FILE)
    if DEFAULT_SETTINGS_FILE.is_file() and stored.settings_origin in (None, default_origin):
        settings = load_settings(DEFAULT_SETTINGS_FILE)
        if not stored.lacks_sources or _has_parsed_with(run, settings):
            return settings, default_origin
    if stored.lacks_sources:
        raise MolehuntError(
            "was made with [[sources]] settings, which the release that made it did not store. Give its settings file "
            "once with --config, and the run will keep them.",
            run.directory,
        )
    return stored.settings, None


def _has_parsed_with(run: RunStore, settings: Settings) -> bool:
    return compute_settings_digest(settings) in {record.settings_digest for record in run.load_file_records()}


def _compute_origin(path: Path) -> str:
    return compute_digest(os.fsencode(path.resolve()))
