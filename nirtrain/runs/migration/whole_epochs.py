"""The state in a checkpoint of format 1 or 2, when each line of scores was a whole epoch."""

from typing import Any

from nirtrain.training.state import numbered

Fields = dict[str, Any]

SUMS = "samples", "loss", "correct", "squared_error", "gradient_moments"


def from_whole_epochs(state: Fields, settings: Fields) -> Fields:
    """Return the fields of today's `FitState`."""
    history = list(numbered(state["history"]))
    last = history[-1] if history else {"step": 0, "samples": 0}
    epochs = [
        {
            "end": line["step"],
            "batch_size": line["batch_size"],
            "noise_scale": line.get("noise_scale"),
        }
        for line in history
    ]
    current = state["current"]
    in_mid_epoch = state.get("members") or ([current] if current["steps"] else [])
    if in_mid_epoch:
        epochs.append({"end": last["step"] + 1, "batch_size": None})
        members = [
            {key: member[key] for key in SUMS if key in member}
            | {"steps": last["step"] + member["steps"], "position": member["samples"]}
            for member in in_mid_epoch
        ]
    else:
        member = {"steps": last["step"], "position": last["samples"]}
        members = [member] * (settings.get("folds") or 1)
    return {
        "members": members,
        "history": history,
        "epochs": epochs,
        "counted": last["step"],
        "seconds": current["seconds"],
        "best": state["best_epoch"],
    }
