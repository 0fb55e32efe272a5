"""A whole training script, as a user of PyTorch or JAX would run it, for the fast MNIST recipe.

    python -m benchmarks.peers.mnist_script torch|jax RECIPE MNIST_FOLDER EPOCHS SEED

It prints the test accuracy. PyTorch runs eagerly: compiling costs more than so short a run gains.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from benchmarks.arrays import Labelled, read_idx
from benchmarks.layers import trace

Recipe = dict[str, Any]

_TEST_BATCH = 100


def with_torch(
    recipe: Recipe, batches: list[NDArray[np.int64]], train: Labelled, test: Labelled
) -> int:
    import torch

    from benchmarks.peers.torch_model import Model
    from benchmarks.peers.torch_peer import forward

    torch.set_flush_denormal(True)
    torch.manual_seed(recipe["seed"])
    model = Model(recipe["layers"], for_speed=True).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), betas=recipe["optimizer"]["betas"], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe["lr"]["base"], len(batches), cycle_momentum=False
    )
    for rows in batches:
        inputs, labels = (torch.from_numpy(array[rows]) for array in train)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(model, inputs), labels).backward()
        optimizer.step()
        schedule.step()
    with torch.inference_mode():
        outputs = (forward(model, torch.from_numpy(x)).numpy() for x in _test_batches(test))
        return int(np.sum(np.concatenate(list(outputs)).argmax(1) == test[1]))


def with_jax(
    recipe: Recipe, batches: list[NDArray[np.int64]], train: Labelled, test: Labelled
) -> int:
    import jax
    import optax

    from benchmarks.peers.jax_model import apply
    from benchmarks.peers.jax_peer import trainer

    schedule = optax.cosine_onecycle_schedule(len(batches), recipe["lr"]["base"])
    optimizer = optax.adam(schedule, *recipe["optimizer"]["betas"])
    state, step = trainer(recipe["layers"], optimizer, recipe["seed"])
    step = jax.jit(step, donate_argnums=0)
    for rows in batches:
        state, _ = step(state, train[0][rows], train[1][rows])
    predict = jax.jit(lambda state, x: apply(recipe["layers"], *state[:2], x, None)[0].argmax(1))
    return int(np.sum(np.concatenate([predict(state, x) for x in _test_batches(test)]) == test[1]))


def _test_batches(test: Labelled) -> Iterator[NDArray[np.float32]]:
    return iter(test[0].reshape(-1, _TEST_BATCH, 28, 28, 1))


def _standardized(folder: Path, split: str) -> Labelled:
    pixels, labels = read_idx(folder, split)
    inputs = np.subtract(pixels, 33.318, dtype=np.float32)  # MNIST's well-known mean and spread
    inputs /= 78.567
    return inputs, labels.astype(np.int64)


def main(library: str, recipe_path: str, folder: str, epochs: str, seed: str) -> None:
    recipe = yaml.safe_load(Path(recipe_path).read_text())
    recipe |= {"seed": int(seed), "layers": trace(recipe["model"]["layers"], (28, 28, 1), 10)}
    train, test = (_standardized(Path(folder), split) for split in ("train", "t10k"))
    chance = np.random.default_rng(int(seed))
    count = len(train[1])
    size = recipe["minibatch"]
    # The short last batch is dropped, since JAX would compile again for it.
    orders = [chance.permutation(count)[: count // size * size] for _ in range(int(epochs))]
    batches = list(np.concatenate(orders).reshape(-1, size))
    script = {"torch": with_torch, "jax": with_jax}[library]
    print(script(recipe, batches, train, test) / len(test[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
