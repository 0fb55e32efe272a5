"""The state in an older checkpoint."""

from typing import Any

from nirtrain.runs.migration.history import numbered

Fields = dict[str, Any]

SUMS = "samples", "loss", "correct", "squared_error", "gradient_moments"


def migrated_state(state: Fields, settings: Fields) -> Fields:
    """Return the fields of today's `FitState`. Before format 4, a checkpoint named no format."""
    return state if "counted" in state else _from_whole_epochs(state, settings)


def _from_whole_epochs(state: Fields, settings: Fields) -> Fields:
    """Convert the state of formats 1 and 2, in which each line of scores was a whole epoch."""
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
