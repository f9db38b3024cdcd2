"""Training time compared with peer libraries, in one process and on the same rows.

usage: python -m benchmarks.learners.training_speed DAYS.csv loop|tabnet|attacks

loop compares Molehunt's training loop with a DataLoader loop on the same layers, batch size and epochs.
tabnet and attacks need pytorch-tabnet and adversarial-robustness-toolbox, in a separate environment.
Times are CPU seconds. With OMP_NUM_THREADS=1 they are nearly independent of other load on the machine.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.learners.learner_quality import load_split
from molehunt.augment import make_augmenter
from molehunt.augment.base_attack import TargetModel
from molehunt.evaluation.encoded_split import EncodedSplit
from molehunt.learners import make_learner
from molehunt.tabular.scaler import Scaler

BENIGN_ROWS = 20_000
EPOCHS = 10
SEED_COUNT = 5


def run_molehunt(name: str, split: EncodedSplit, seed: int, epochs: int = EPOCHS) -> np.ndarray:
    learner = make_learner(name, random_state=seed, epochs=epochs, patience=None)
    return learner.fit(split.training_rows, split.training_target).predict_proba(split.test_rows)[:, 1]


def run_data_loader_loop(name: str, split: EncodedSplit, seed: int) -> np.ndarray:
    torch.manual_seed(seed)
    template = make_learner(name)
    scaler = Scaler.fit(split.training_rows, None)
    rows = torch.from_numpy(scaler.transform(split.training_rows))
    target = torch.tensor(split.training_target)
    network = template._build_layers(scaler.width, 2)
    log_prior = (target.bincount() / len(target)).log()
    optimizer = torch.optim.Adam(network.parameters(), template.learning_rate)
    for _ in range(EPOCHS):
        for batch, classes in DataLoader(TensorDataset(rows, target), template.batch_size, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(batch) + log_prior, classes).backward()
            optimizer.step()
    with torch.no_grad():
        return network.eval()(torch.from_numpy(scaler.transform(split.test_rows))).softmax(dim=1)[:, 1].numpy()


def run_pytorch_tabnet(split: EncodedSplit, seed: int, **batch_sizes: int) -> np.ndarray:
    from pytorch_tabnet.tab_model import TabNetClassifier

    scaler = Scaler.fit(split.training_rows, None)
    width = make_learner("tabnet").width
    peer = TabNetClassifier(n_d=width, n_a=width, seed=seed, verbose=0)
    rows = scaler.transform(split.training_rows)
    peer.fit(rows, split.training_target, max_epochs=EPOCHS, compute_importance=False, **batch_sizes)
    return peer.predict_proba(scaler.transform(split.test_rows))[:, 1]


def compare_runners(splits: list[EncodedSplit], runners: dict[str, Callable[[EncodedSplit, int], np.ndarray]]) -> None:
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in runners}
    for seed, split in enumerate(splits):
        for name, runner in runners.items():
            start_time = time.process_time()
            scores = runner(split, seed)
            results[name].append((time.process_time() - start_time, roc_auc_score(split.test_target, scores)))
    for name, pairs in results.items():
        seconds, aucs = zip(*pairs, strict=True)
        print(f"{name:44} median {np.median(seconds):6.2f} s   mean AUC {np.mean(aucs):.3f}", flush=True)


def compare_attacks(split: EncodedSplit) -> None:
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

    balanced = make_augmenter("ros").fit_resample(split.training_rows, split.training_target)
    learner = make_learner("mlp", epochs=3).fit(*balanced)
    scaled = learner.scaler_.transform(split.training_rows)
    rows = np.resize(scaled[split.training_target == 1], (200, scaled.shape[1]))
    bounds = (scaled.min(), scaled.max())
    model = TargetModel(learner.network_, *map(torch.tensor, bounds))
    classes = torch.ones(len(rows)).long()
    peer_model = PyTorchClassifier(learner.network_, torch.nn.CrossEntropyLoss(), rows.shape[1:], 2, clip_values=bounds)
    options = {"batch_size": len(rows), "verbose": False}
    peers: dict[str, Any] = {
        "fgsm": evasion.FastGradientMethod(peer_model, eps=0.3, batch_size=len(rows)),
        "deepfool": evasion.DeepFool(peer_model, max_iter=30, epsilon=0.02, **options),
        "cw": evasion.CarliniL2Method(peer_model, binary_search_steps=4, max_iter=30, initial_const=1, **options),
        "jsma": evasion.SaliencyMapMethod(peer_model, theta=-1.0, gamma=0.2, **options),
    }
    inputs = torch.from_numpy(rows)
    for name, peer in peers.items():
        attacks = {
            "Molehunt": partial(make_augmenter(name).perturb_rows, model, inputs, classes),
            "ART": partial(peer.generate, rows),
        }
        for library, attack in attacks.items():
            start_time = time.process_time()
            perturbed = torch.as_tensor(attack())
            seconds = time.process_time() - start_time
            is_flipped = model.compute_margin(perturbed, classes) < 0
            norm = (perturbed - inputs)[is_flipped].norm(dim=1).median()
            print(
                f"{name:9}{library:9}{seconds:7.3f} s   success {is_flipped.float().mean():.0%}   median L2 {norm:.2f}"
            )


def main(path: str, benchmark: str) -> None:
    splits = [load_split(path, seed, BENIGN_ROWS) for seed in range(SEED_COUNT)]
    run_molehunt("mlp", splits[0], 0, epochs=1)  # warm-up: PyTorch imports many modules on its first step
    if benchmark == "loop":
        for name in ("mlp", "snn-mlp", "snn-cnn", "cnn"):
            runners = {
                f"{name}, Molehunt": partial(run_molehunt, name),
                f"{name}, DataLoader": partial(run_data_loader_loop, name),
            }
            compare_runners(splits, runners)
    elif benchmark == "tabnet":
        size = make_learner("tabnet").batch_size
        runners = {
            "tabnet, Molehunt": partial(run_molehunt, "tabnet"),
            "pytorch-tabnet, default batch size": run_pytorch_tabnet,
            "pytorch-tabnet, same batch size": partial(run_pytorch_tabnet, batch_size=size, virtual_batch_size=size),
        }
        compare_runners(splits, runners)
    else:
        compare_attacks(splits[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
