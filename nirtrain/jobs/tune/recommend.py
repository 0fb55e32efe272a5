"""Recommending a learning rate and a batch size from about two epochs of experiments."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from nirtrain.backends.base import Backend
from nirtrain.config.load import LoadedConfig
from nirtrain.config.lr import falls
from nirtrain.data.dataset import Dataset
from nirtrain.errors import RunError
from nirtrain.jobs.backbone import frozen_backbone
from nirtrain.jobs.setup import load_data, new_fit
from nirtrain.jobs.tune import probes
from nirtrain.jobs.tune.probes import Rung, Walk
from nirtrain.jobs.tune.rates import BestRate, advised_settings, sets_its_sizes
from nirtrain.progress import SILENT, Progress
from nirtrain.schedules.plan import Plan
from nirtrain.schedules.stages import scaling_power

SIZES = [2**power for power in range(4, 13)]
PROBE_SIZE = 128
RANGE_TESTS = 2
FEWEST_STEPS_PER_EPOCH = 8

# Chosen by experiment; docs/accuracy.md has the results.
KNEE_SHARE = 0.9
ANNEALED_BOOST = 1.5
LARGEST_NOISE_SHARE = 0.5
NEARLY_AS_FAST = 0.9


@dataclass(frozen=True)
class SizeOption:
    batch_size: int
    lr: float
    samples_per_second: float
    sample_efficiency: float
    """The progress that one sample brings at this size, as a share of that in a tiny batch."""

    @property
    def useful_speed(self) -> float:
        return self.samples_per_second * self.sample_efficiency


@dataclass(frozen=True)
class Tuning:
    probe_size: int
    range_test: list[Rung]
    knee: float
    noise_scale: float
    options: list[SizeOption]
    chosen: SizeOption
    settings: dict[str, Any]
    """The config's `lr` and `minibatch` sections, with the chosen numbers in them."""


def tune(
    loaded: LoadedConfig,
    backend: Backend,
    progress: Progress = SILENT,
    dataset: Dataset | None = None,
) -> Tuning:
    config = loaded.config
    dataset = dataset or load_data(loaded, progress)
    frozen = frozen_backbone(loaded, dataset, backend, progress)
    if frozen:
        frozen.dataset(dataset, config, progress)  # compute the features now, with a progress bar

    def new_walk(number: int) -> Walk:
        """Start a fresh training with its own seed. Under `folds`, one member stands for all."""
        seeded = config.model_copy(update={"seed": (config.seed + number) % 2**64})
        fit = new_fit(replace(loaded, config=seeded), dataset, backend, frozen=frozen)
        return Walk(fit.trainer)

    walk = new_walk(0)
    samples = walk.samples
    largest = min(config.minibatch.max or samples, max(samples // FEWEST_STEPS_PER_EPOCH, 1))
    sizes = [size for size in SIZES if size <= largest] or [largest]
    probe_size = min(PROBE_SIZE, sizes[-1])

    with progress.task("tuning", RANGE_TESTS + 2, "probes") as advance:
        tests = []
        for number in range(RANGE_TESTS):
            tests.append(probes.range_test(new_walk(number), probe_size))
            advance(1)
        curve = _mean_curve(tests)
        knee = find_knee(curve)
        noise_scale = probes.early_noise_scale(walk, probe_size, knee)
        if not noise_scale:
            raise RunError(
                f"training broke down at a rate of {knee:.2g}, the range test's best; "
                "set optimizer.clip_norm, or compare lower rates with `nirtrain sweep`"
            )
        advance(1)
        rate = knee * (ANNEALED_BOOST if falls(config.lr.schedule, config.epochs) else 1)
        power = scaling_power(None, config.optimizer.type)
        best = BestRate(probe_size, rate, noise_scale, power)
        options = []
        given = [min(config.minibatch.size, samples)] if sets_its_sizes(config) else None
        for size in given or _worth_timing(sizes, noise_scale):
            efficiency = 1 / (1 + size / noise_scale)
            options.append(SizeOption(size, best.at(size), probes.speed(walk, size), efficiency))
    chosen = choose(options, noise_scale)
    settings = advised_settings(Plan(config, samples), chosen.batch_size, best)
    return Tuning(probe_size, curve, knee, noise_scale, options, chosen, settings)


def find_knee(curve: list[Rung]) -> float:
    """Return the rate by which a range test's loss has made most of its fall.

    The rate of the lowest loss is too high: there the steps already undo as much as they gain.
    """
    start = fmean(rung.loss for rung in curve[:3]) if curve else 0
    lowest = min((rung.loss for rung in curve[3:]), default=start)
    if not lowest < 0.98 * start:
        raise RunError(
            "the loss did not fall at any rate, so there is nothing to tune by; check "
            "data.normalize, the target and the layers, or compare rates with `nirtrain sweep`"
        )
    level = start - KNEE_SHARE * (start - lowest)
    at = next(index for index in range(3, len(curve)) if curve[index].loss <= level)
    above, below = curve[at - 1], curve[at]
    share = (above.loss - level) / (above.loss - below.loss) if above.loss > level else 0
    return float(above.rate * (below.rate / above.rate) ** share)


def choose(options: list[SizeOption], noise_scale: float) -> SizeOption:
    """Return the smallest size that learns nearly as fast as any that wastes few samples."""
    thrifty = [o for o in options if o.batch_size <= LARGEST_NOISE_SHARE * noise_scale]
    fastest = max((option.useful_speed for option in thrifty), default=0)
    return next((o for o in thrifty if o.useful_speed >= NEARLY_AS_FAST * fastest), options[0])


def _mean_curve(tests: list[list[Rung]]) -> list[Rung]:
    """Return the mean of several range tests, up to the last rate that all of them reached."""
    return [
        Rung(rungs[0].rate, fmean(rung.loss for rung in rungs))
        for rungs in zip(*tests, strict=False)
    ]


def _worth_timing(sizes: list[int], noise_scale: float) -> list[int]:
    """Return a few sizes up to the noise scale. Much smaller ones are only slower."""
    return [size for size in sizes if size <= noise_scale][-4:] or sizes[:1]
