"""Learners: scikit-learn estimators over the encoded matrix. docs/comparing.md describes each.

To add one, write a module that defines CLASSIFIER (and optionally REGRESSOR), and add a line to LEARNERS.
"""

from molehunt.learners.base import Learner
from molehunt.learners.registry import LEARNERS, make_learner
from molehunt.learners.serialization import load_learner, save_learner

__all__ = ["LEARNERS", "Learner", "load_learner", "make_learner", "save_learner"]
