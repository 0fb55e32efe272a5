"""Finding a published model, against a hub on loopback; and refusing what would not be faithful."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nirtrain.model.backbone.hub import PROCESSOR
from nirtrain.model.backbone.published import describe
from nirtrain.progress import Progress
from tests.model.backbone import tiny

COMMIT = "0123456789abcdef0123456789abcdef01234567"
# The hub's client waits for 23 seconds in all between its attempts.
IMPATIENT = (
    "import runpy, time; time.sleep = lambda _: None; runpy.run_module('nirtrain', {}, '__main__')"
)


@pytest.fixture
def hub(tmp_path, repository):
    """Serves someone/tiny. Calling it runs a command that knows no other hub."""
    tiny.save("dinov2", tmp_path / "served")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            run.requests.append(self.path)
            path = tmp_path / "served" / self.path.rpartition("/")[2]
            is_known = self.path.startswith("/someone/tiny/resolve/")
            self.body = path.read_bytes() if is_known and path.is_file() else b""
            self.send_response(run.answer[0] if run.answer else 200 if self.body else 404)
            if run.answer:
                self.send_header(*run.answer[1:])
            elif not self.body:
                self.send_header("X-Error-Code", "EntryNotFound" if is_known else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
            self.send_header("Content-Length", len(self.body))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def run(*arguments, status=0, **variables):
        settings = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        settings |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "*"}
        settings |= {"HF_HOME": str(tmp_path / "hub"), "PYTHONPATH": str(repository)}
        settings |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NIRTRAIN_CACHE_GB": "0"}
        settings |= {"NIRTRAIN_CACHE_DIR": str(tmp_path / "own")} | variables
        command = [sys.executable, "-c", IMPATIENT, *map(str, arguments), "--backend", "numpy"]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    def stop():
        server.shutdown()
        server.server_close()

    run.requests, run.stop, run.answer = [], stop, None
    yield run
    stop()


def test_a_model_is_downloaded_once_and_then_not_needed(hub, configure, tmp_path):
    config = configure(model={"pretrained": "someone/tiny"})
    assert "Downloading someone/tiny" in hub("train", config, "--out", "run").stderr
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["preprocessing"]["tensor"]["backbone"]["revision"] == COMMIT
    assert any(path.endswith(f"{COMMIT}/model.safetensors") for path in hub.requests)
    hub.requests.clear()
    hub("train", config)
    assert not hub.requests
    hub.stop()
    shutil.rmtree(tmp_path / "hub")
    assert len(hub("predict", "run", "photos").stdout.splitlines()) == 25
    error = hub("train", config, status=2).stderr
    assert "could not download" in error and "--from-scratch" in error and "Traceback" not in error


def test_what_the_hub_lacks(hub, configure, tmp_path):
    unknown = configure(model={"pretrained": "someone/other"})
    assert "no such model" in hub("train", unknown, status=2).stderr
    (tmp_path / "served/model.safetensors").rename(tmp_path / "served/pytorch_model.bin")
    error = hub("train", configure(model={"pretrained": "someone/tiny"}), status=2).stderr
    assert "has no model.safetensors" in error and "facebook/dinov2-small" in error
    assert not any(path.endswith(".bin") for path in hub.requests)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ((403, "X-Error-Code", "GatedRepo"), "is gated; ask for access"),
        ((401, "X-Error-Message", "Invalid credentials in Authorization header"), "your token"),
        ((401, "X-Error-Message", "The token has expired"), "your token"),
        ((404, "X-Error-Code", "RevisionNotFound"), 'has no revision "v2"'),
    ],
)
def test_the_hubs_refusals_are_told_apart(answer, problem, hub, configure):
    hub.answer, config = answer, configure(model={"pretrained": "someone/tiny@v2"})
    error = hub("train", config, status=2, HF_TOKEN="hf_made_up").stderr
    assert problem in error and "no such model" not in error and "hf_made_up" not in error


def test_the_advice_for_a_damaged_download_works(hub, configure, tmp_path):
    hub("train", config := configure(model={"pretrained": "someone/tiny"}, epochs=1))
    folder = tmp_path / "hub/hub/models--someone--tiny"
    for file in "model.safetensors", "config.json":
        os.truncate(folder / "snapshots" / COMMIT / file, 20)
        error = hub("train", config, status=2).stderr
        assert f"{file}: damaged" in error and f"delete {folder} to download it again" in error
    shutil.rmtree(folder)
    hub("train", config)


def configured(file="config.json", **changes):
    def change(folder):
        path = folder / file
        path.write_text(
            json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes)
        )

    return change


def with_tensor(name, value):
    def change(folder):
        weights = load_file(path := folder / "model.safetensors") | {name: value}
        save_file({key: x for key, x in weights.items() if x is not None}, path)

    return change


@pytest.mark.parametrize(
    ("family", "change", "problem"),
    [
        ("resnet18", configured(architecture="resnet18d"), '"resnet18d" is not one'),
        ("resnet18", configured(architecture="tf_mobilenetv3_large_100"), "is not one"),
        ("resnet18", configured(model_args={"act_layer": "gelu"}), 'changes "act_layer"'),
        ("resnet18", configured(model_args={"global_pool": "max"}), 'changes "global_pool"'),
        ("dinov2", configured(PROCESSOR, do_flip_channel_order=True), "do_flip_channel_order"),
        ("resnet18", configured(pretrained_cfg={"std": [0, 1, 1]}), "describe no model"),
        ("resnet18", with_tensor("conv1.weight", None), "lack conv1.weight"),
        ("resnet18", with_tensor("bn1.bias", None), "lacks backbone.bn1.bias"),
        ("resnet18", with_tensor("bn1.bias", np.ones(7, "f")), "has shape (7,)"),
        ("resnet18", with_tensor("bn1.bias", np.full(64, np.nan, "f")), "not finite"),
        ("resnet18", with_tensor("layer1.0.se.fc1.bias", np.ones(8, "f")), "has no backbone.l"),
        ("dinov2", configured(model_type="swin"), '"swin"'),
        ("efficientnet", configured(architecture="tf_efficientnet_b0"), "is not one"),
        ("transformers_resnet", configured(downsample_in_bottleneck=True), "in_bottleneck"),
        ("vit", configured(hidden_act="quick_gelu"), '"hidden_act"'),
        ("dinov2", configured(use_swiglu_ffn=True), '"use_swiglu_ffn"'),
        ("dinov2", configured(num_attention_heads=5), "do not divide"),
        ("dinov2", lambda folder: (folder / "config.json").write_text("["), "describe no model"),
        ("dinov2", lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        ("dinov2", lambda folder: (folder / "model.safetensors").write_text("x"), "damaged"),
        ("dinov2", shutil.rmtree, "neither a folder nor a name"),
    ],
)
def test_an_unknown_model_is_refused(family, change, problem, cli, configure, tmp_path):
    config = configure(family)
    change(tmp_path / family)
    error = cli("train", config, status=2).err
    assert problem in error and error.count("What works") == 1 and "--from-scratch" in error
    assert "model.pretrained" in error and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ({"size": [4, 40]}, "data.size: this backbone needs at least 8x8"),
        ({"normalize": "standardize"}, "has its own mean and deviation"),
        ({"train": "rows.npz"}, "this data has no images"),
    ],
)
def test_data_that_does_not_suit_is_refused(data, problem, cli, configure):
    np.savez("rows.npz", x=np.arange(48.0).reshape(16, 3), y=np.arange(16) % 2)
    assert problem in cli("train", configure(data=data), status=2).err


@pytest.mark.parametrize(
    "arguments", [None, {"in_chans": 3, "num_classes": 5, "global_pool": "avg", "drop_rate": 0.1}]
)
def test_timm_may_state_its_defaults(arguments, tmp_path):
    tiny.save("resnet18", folder := tmp_path / "model")
    plain = describe(str(folder), Progress())
    configured(model_args=arguments)(folder)
    assert describe(str(folder), Progress()) == plain


@pytest.mark.parametrize(
    ("switches", "mean", "std", "side"),
    [
        ({}, 0.5, 0.25, 28),
        ({"do_normalize": False}, 0, 1, 28),
        ({"do_rescale": False}, 0.5 / 255, 0.25 / 255, 28),
        ({"rescale_factor": 2 / 255}, 0.25, 0.125, 28),
        ({"do_center_crop": False, "do_pad": False}, 0.5, 0.25, 42),
    ],
)
def test_a_processors_switches_are_obeyed(switches, mean, std, side, tmp_path):
    tiny.save("dinov2", folder := tmp_path / "model")
    usual = {"image_mean": 0.5, "image_std": [0.25] * 3, "crop_size": 28}
    configured(PROCESSOR, size={"shortest_edge": 42}, **usual, **switches)(folder)
    found = describe(str(folder), Progress())
    assert (*found.mean, *found.std, found.side) == pytest.approx([mean] * 3 + [std] * 3 + [side])
