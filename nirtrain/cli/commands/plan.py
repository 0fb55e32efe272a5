from nirtrain.cli.options import ConfigArgument, JsonOption, SetOption, read_config
from nirtrain.display.streams import print_json, print_message, print_result


def command(
    config: ConfigArgument, overrides: SetOption = None, as_json: JsonOption = False
) -> None:
    """Show a config's layers and schedule, without training."""
    loaded = read_config(config, overrides)

    from nirtrain.display.epochs import plan_table
    from nirtrain.display.figures import counted
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.summary import layer_table, summary
    from nirtrain.display.terminal import show_result
    from nirtrain.jobs.plan import describe_updates, plan
    from nirtrain.schedules.notes import unknown, unused

    dataset, fit = plan(loaded, TerminalProgress())
    if as_json:
        for line in fit.plan.preview():
            print_json(line)
    else:
        for part in summary(dataset), layer_table(fit.model.network):
            show_result(part)
            print_result("")
        table = plan_table(fit.plan)
        steps = 0
        for line in fit.plan.preview():
            table.add_row(line)
            steps = line["step"]
        table.finish()
        print_result(f"\n{counted(steps, 'step')} in all.")
        for sentence in describe_updates(fit):
            print_result(sentence)
    for sentence in unknown(fit.plan) + unused(fit.plan):
        print_message(sentence)
