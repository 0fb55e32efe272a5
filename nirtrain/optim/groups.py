"""Parameter groups: which parameters are frozen, and the rate and decay of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from nirtrain.config.backbone import PREFIX
from nirtrain.config.optimizer import GroupConfig, OptimizerConfig
from nirtrain.errors import SettingError
from nirtrain.graph.parameter import Parameter

THE_REST = GroupConfig.model_construct(match="*")


@dataclass(frozen=True)
class Group:
    lr_factor: float
    weight_decay: float
    is_orthogonalized: bool


class Groups:
    """A model's parameters, sorted into the learned, the measured and the frozen.

    `backbone_factor` multiplies a backbone's rates, and 0 freezes it. `holds_statistics` freezes
    only its running statistics.
    """

    def __init__(
        self,
        config: OptimizerConfig,
        parameters: Sequence[Parameter],
        backbone_factor: float = 1,
        holds_statistics: bool = False,
    ) -> None:
        self.learned: dict[Group, list[Parameter]] = {}
        self.frozen: list[Parameter] = []
        left = list(parameters)
        hidden = _hidden_matrices(parameters) if config.type == "muon" else set()
        for index, given in enumerate([*config.groups, THE_REST]):
            taken = [parameter for parameter in left if _matches(parameter.name, given.match)]
            if not taken and given is not THE_REST:
                hint = f"the first of the rest is {left[0].name}" if left else "none is left"
                raise SettingError(
                    ("optimizer", "groups", index, "match"),
                    f"matches no parameter outside the earlier groups; {hint}",
                )
            left = [parameter for parameter in left if not _matches(parameter.name, given.match)]
            decay = config.weight_decay if given.weight_decay is None else given.weight_decay
            for parameter in taken:
                factor = 1.0
                if parameter.name.startswith(PREFIX):
                    is_held = holds_statistics and parameter.role == "statistic"
                    factor = 0 if is_held else backbone_factor
                if given.frozen or not factor or parameter.role == "fitted":
                    self.frozen.append(parameter)
                elif parameter.role != "statistic":
                    decays = parameter.role in ("weight", "table")
                    group = Group(
                        lr_factor=given.lr_factor * factor,
                        weight_decay=decay if decays else 0.0,
                        is_orthogonalized=parameter in hidden,
                    )
                    self.learned.setdefault(group, []).append(parameter)
        self.measured = [p for p in parameters if p.role == "statistic" and p not in self.frozen]
        if not self.learned:
            raise SettingError(("optimizer", "groups"), "every layer is frozen; leave one to learn")

    @property
    def all_learned(self) -> list[Parameter]:
        """The learned parameters, with those of each group side by side."""
        return [parameter for some in self.learned.values() for parameter in some]

    @property
    def orthogonalized(self) -> list[Parameter]:
        return [p for group, some in self.learned.items() if group.is_orthogonalized for p in some]


def _hidden_matrices(parameters: Sequence[Parameter]) -> set[Parameter]:
    """Return the weight matrices, except the output layer's and a first convolution's."""
    weights = [parameter for parameter in parameters if parameter.role == "weight"][:-1]
    filters = [parameter for parameter in parameters if len(parameter.saved_shape) == 4]
    if weights[:1] == filters[:1]:
        del weights[:1]
    return {weight for weight in weights if min(weight.rows, weight.columns) > 1}


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
