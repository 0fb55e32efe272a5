"""Notes and advice for the user about a plan."""

from nirtrain.config.formulas import SizeFormula
from nirtrain.config.lr import DropConfig, PlateauConfig
from nirtrain.config.minibatch import AdaptiveConfig, ExplicitConfig, ReplaceDecayConfig, StepConfig
from nirtrain.config.root import Config
from nirtrain.schedules.plan import Plan
from nirtrain.schedules.steps import Line


def place(line: Line, config: Config) -> str:
    return f"step {line['step']:,}" if config.validate_every else f"epoch {line['epoch']}"


def unknown(plan: Plan) -> list[str]:
    """Return a sentence for each thing in the preview that only training can settle."""
    notes = []
    sizes = plan.config.minibatch.schedule
    if isinstance(sizes, AdaptiveConfig):
        notes.append(
            "Batch size, rate and steps after epoch 1 are only known at run time: adaptive "
            f"may double the size after each epoch, up to {plan.largest:,}. "
            "They are shown as if it never grows."
        )
    schedule = plan.config.lr.schedule
    if isinstance(schedule, PlateauConfig):
        replaced = isinstance(sizes, ReplaceDecayConfig)
        notes.append(
            f"{'Batch size, rate and steps' if replaced else 'Rates'} after validation "
            f"{schedule.patience + 1} are only known at run time: plateau follows the "
            "validation loss. They are shown as if it keeps improving."
        )
    return notes


def unused(plan: Plan) -> list[str]:
    """Return a sentence for each change that the run ends too soon to make."""
    sizes = plan.config.minibatch.schedule
    rates = plan.config.lr.schedule
    if plan.config.steps and isinstance(sizes, AdaptiveConfig):
        return []
    changes = {}
    if isinstance(sizes, ExplicitConfig):
        for index, step in enumerate(sizes.steps):
            changes[f"minibatch.schedule.steps.{index}"] = step.after_epoch
    elif isinstance(sizes, StepConfig):
        changes["minibatch.schedule.every"] = sizes.every
    elif isinstance(sizes, SizeFormula):
        changes["minibatch.schedule"] = 1  # it is asked at the start of each epoch
    if isinstance(rates, DropConfig) and rates.every:
        changes["lr.schedule.every"] = rates.every
    elif isinstance(rates, DropConfig):
        for index, epoch in enumerate(rates.listed_epochs):
            changes[f"lr.schedule.after_epochs.{index}"] = epoch
    return [
        f"{key}: the change after epoch {epoch:.10g} is never used, as the run ends with epoch "
        f"{round(plan.end / plan.samples, 2):.10g}."
        for key, epoch in changes.items()
        if not plan.reaches(epoch)
    ]


def lower_rate(plan: Plan, epoch: int) -> str:
    """Return advice on which key to change, for a rate that proved too high in `epoch`."""
    base = plan.config.lr.base
    schedule = plan.config.minibatch.schedule
    made = [change for change in plan.changes if change.lr and change.after_epoch < epoch]
    if isinstance(schedule, ExplicitConfig) and made:
        highest = max(made, key=lambda change: change.lr or 0)
        if (highest.lr or 0) > base:
            return f"lower minibatch.schedule.steps.{schedule.steps.index(highest)}.lr"
    has_risen = any((change.lr or 0) > base for change in made)
    if has_risen or (isinstance(schedule, AdaptiveConfig) and plan.power and epoch > 1):
        gentler = "sqrt or none" if plan.power == 1 else "none"
        return (
            f"the rate grew with the batch size, from {base:.3g}. To limit that, set "
            f"minibatch.max. Or set minibatch.schedule.lr_scaling to {gentler}"
        )
    return "try a lower rate, such as a tenth of lr.base, or set optimizer.clip_norm"
