"""The base of TVAE and the CTGANs: mode-specific normalisation, and quantile mapping of samples to real marginals."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from molehunt.augment.base import Synthesizer
from molehunt.augment.marginals import MIN_RANKED_ROWS, match_marginals
from molehunt.core.arrays import Floats, Ints
from molehunt.neural.mode_normalization import ModeNormalizer
from molehunt.neural.runtime import INFERENCE_BATCH_SIZE, resolve_device, use_seed
from molehunt.neural.training import TrainingStep, train_network
from molehunt.tabular.scaler import Scaler

BATCHES_PER_EPOCH = 8


@dataclass(kw_only=True, repr=False, eq=False)
class ModeNormalizedSynthesizer(Synthesizer):
    """Trains a class-conditional network on `steps` batches, regardless of the number of rows.

    With `quantile_mapping` the network supplies only the ranks of a numeric column, and without it the values.
    """

    steps: int = 2000
    batch_size: int = 100
    learning_rate: float = 0.002
    device: str | None = None
    quantile_mapping: bool = True

    def _build_networks(self, rows: Tensor, classes: Tensor) -> tuple[nn.Module, TrainingStep]:
        """Return the module to train on encoded `rows` and one-hot `classes`, and its step, which takes row indices."""
        raise NotImplementedError

    def _sample_batch(self, classes: Tensor) -> Tensor:
        """Return, for each one-hot row of `classes`, the within-mode offsets followed by the flag logits."""
        raise NotImplementedError

    def _transform_rows(self, rows: Floats) -> Floats:
        """Apply any monotonically increasing transform to the numeric columns."""
        return rows

    def _invert_transform(self, rows: Floats) -> Floats:
        """Invert `_transform_rows`."""
        return rows

    def _fit_generator(self, rows: Floats, codes: Ints, rng: np.random.Generator) -> None:
        self.class_rows_ = {int(code): rows[codes == code] for code in np.unique(codes)}
        rows = self._transform_rows(rows)
        device = resolve_device(self.device)
        scaler = Scaler.fit(rows, self.kinds_)
        scaled = torch.from_numpy(scaler.transform(rows)).to(device)
        classes = functional.one_hot(torch.from_numpy(np.unique(codes, return_inverse=True)[1])).float().to(device)
        with use_seed(int(rng.integers(2**31)), device):
            self.normalizer_ = ModeNormalizer(scaler, scaled)
            networks, step = self._build_networks(self.normalizer_.encode_rows(scaled), classes)
            self.losses_ = train_network(
                networks,
                lambda batch: step(torch.randint(len(rows), batch.shape, device=device)),
                [torch.arange(BATCHES_PER_EPOCH * self.batch_size, device=device)],
                epochs=max(1, self.steps // BATCHES_PER_EPOCH),
                batch_size=self.batch_size,
            )

    def _sample_rows(self, code: int, count: int, rng: np.random.Generator) -> Floats:
        device = resolve_device(self.device)
        scaler = self.normalizer_.scaler
        one_hot = torch.tensor([other == code for other in self.class_rows_], dtype=torch.float32, device=device)
        with use_seed(int(rng.integers(2**31)), device), torch.no_grad():
            batches = one_hot.expand(max(count, MIN_RANKED_ROWS), -1).split(INFERENCE_BATCH_SIZE)
            decoded = [self.normalizer_.decode_rows(self._sample_batch(batch)) for batch in batches]
        scaled, nullable_scores = (np.concatenate(arrays) for arrays in zip(*decoded, strict=True))
        rows = scaler.inverse_transform(scaled, rng)
        if not self.quantile_mapping:
            return self._invert_transform(rows[:count])
        missing_scores = np.zeros((len(scaled), len(scaler.numeric_indices)))
        missing_scores[:, scaler.nullable_indices] = nullable_scores
        real = self.class_rows_[code][:, scaler.numeric_indices]
        is_discrete = np.zeros(real.shape[1], bool)
        rows[:, scaler.numeric_indices] = match_marginals(
            rows[:, scaler.numeric_indices], missing_scores, real, is_discrete, rng
        )
        return rows[:count]
