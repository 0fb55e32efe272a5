"""The results of `tune`: the evidence on standard error, and YAML alone on standard output."""

from rich.text import Text

from nirtrain.config.load import dump_values
from nirtrain.config.root import Config
from nirtrain.display.figures import number
from nirtrain.display.streams import print_message, print_verbatim
from nirtrain.display.terminal import plain_table, show_message
from nirtrain.jobs.tune.rates import sets_its_sizes
from nirtrain.jobs.tune.recommend import Tuning


def show_tuning(tuning: Tuning, config: Config) -> None:
    curve = tuning.range_test
    lowest = min(curve, key=lambda rung: rung.loss)
    show_message(
        Text(
            f"In a range test at batch {tuning.probe_size}, the loss fell from "
            f"{number(curve[0].loss)} to {number(lowest.loss)} at a rate of {lowest.rate:.2g}, and "
            f"most of the way by {tuning.knee:.2g}. The gradient noise scale is about "
            f"{tuning.noise_scale:,.0f}: a batch of that size wastes half of its samples."
        )
    )
    print_message("")
    table = plain_table(left=("",), right=("batch", "rate", "samples/s", "efficiency", "useful/s"))
    for option in tuning.options:
        table.add_row(
            "*" if option is tuning.chosen else "",
            str(option.batch_size),
            f"{option.lr:g}",
            f"{option.samples_per_second:,.0f}",
            f"{option.sample_efficiency:.0%}",
            f"{option.useful_speed:,.0f}",
        )
    show_message(table)
    if sets_its_sizes(config):
        print_message("\nThe schedule is built on its first size, so that stays.")
    largest = tuning.settings["minibatch"].get("max")
    if largest != config.minibatch.max:
        print_message(f"Beyond a batch of {largest:,} its rate would be too high, hence `max`.")
    print_message(
        "\nThe probes see only the start of training, so `nirtrain sweep` may find better.\n"
        "To start from, put this in the config, in place of its lr and minibatch:\n"
    )
    print_verbatim(dump_values(tuning.settings).rstrip())
