"""The registry of learners. Names are stored in saved models, so they must not change."""

from molehunt.core.errors import MolehuntError
from molehunt.core.registry import Registry
from molehunt.learners.base import Learner
from molehunt.tabular.column_kinds import Task

LEARNERS = Registry(
    "learner",
    "molehunt.learners",
    {
        "random-forest": "random_forest",
        "xgboost": "xgboost",
        "lightgbm": "lightgbm",
        "mlp": "mlp",
        "snn-mlp": "snn_mlp",
        "snn-cnn": "snn_cnn",
        "cnn": "cnn",
        "tabnet": "tabnet",
        "ds-iid": "ds_iid",
        "agcn": "agcn",
        "hogpnn": "hogpnn",
    },
)


def get_learner_name(learner: Learner) -> str:
    names = {f"{LEARNERS.package}.{module}": name for name, module in LEARNERS.modules.items()}
    return names[type(learner).__module__]


def make_learner(name: str, task: Task = "classification", **parameters: object) -> Learner:
    """Return the unfitted learner `name`. Every learner accepts the parameters `kinds` and `random_state`."""
    module = LEARNERS.load_module(name)
    if task == "regression" and not hasattr(module, "REGRESSOR"):
        raise MolehuntError(f"{name} only classifies. Choose a learner with regression, such as lightgbm or mlp.")
    return (module.REGRESSOR if task == "regression" else module.CLASSIFIER)().set_params(**parameters)
