"""Reproductions of papers. To add one, write a module with TITLE and `run_study`, and add a line to STUDIES."""

from molehunt.core.registry import Registry

STUDIES = Registry(
    "study",
    "molehunt.studies",
    {
        "ds-iid": "ds_iid",
        "hogpnn": "hogpnn",
        "xai-backdoor": "xai_backdoor",
        "cnn-imbalance": "cnn_imbalance",
        "insurance-backdoor": "insurance_backdoor",
    },
)
