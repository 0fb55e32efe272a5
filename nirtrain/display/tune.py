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
            f"In a learning-rate range test at batch size {tuning.probe_size}, the loss fell from "
            f"{number(curve[0].loss)} to {number(lowest.loss)} at a rate of {lowest.rate:.2g}. "
            f"Most of that fall was reached at a rate of {tuning.knee:.2g}. The gradient noise "
            f"scale is about {tuning.noise_scale:,.0f}: a batch of that size wastes half of its "
            "samples."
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
    print_message(
        "\nEfficiency is a sample's worth, compared with one in a tiny batch. Useful/s is "
        "samples/s times efficiency. * marks the recommended size."
    )
    if sets_its_sizes(config):
        print_message("\nThe batch size is unchanged, as the minibatch schedule builds on it.")
    largest = tuning.settings["minibatch"].get("max")
    if largest != config.minibatch.max:
        print_message(f"`max` stops the batch at {largest:,}, beyond which the rate is too high.")
    print_message(
        "\nThese tests cover only the start of training, so `nirtrain sweep` may find better.\n"
        "To use the result, replace the config's lr and minibatch with these:\n"
    )
    print_verbatim(dump_values(tuning.settings).rstrip())
