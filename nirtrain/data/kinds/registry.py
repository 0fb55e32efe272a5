"""The kinds of column that there are. This is the only list of them."""

from typing import Annotated, get_args

from pydantic import Field

from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.number import Number
from nirtrain.data.kinds.tensor import Tensor
from nirtrain.data.kinds.text import Text

AnyColumn = Category | Number | Date | Text
"""A column of any kind. If the config lists it under several keys, the last kind here wins."""

AnyInput = Tensor | AnyColumn | History
StoredColumn = Annotated[AnyColumn | History, Field(discriminator="type")]
BY_CONFIG_KEY: dict[str, type[AnyColumn]] = {kind.config_key: kind for kind in get_args(AnyColumn)}
