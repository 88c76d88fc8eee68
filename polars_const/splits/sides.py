"""The training rows and the rows that need constants, seen as one table."""

from collections.abc import Sequence

import numpy as np

from polars_const.groups.columns import Array, chained
from polars_const.groups.keys import Keys
from polars_const.tables import key_types
from polars_const.tables.rows import Key, Outcomes, Rows


class Tables:
    """The `train` rows and then the `new` ones, which is the order of every array over both.

    Without `train`, the new rows train one another. Without `new`, they are yet to come.

    Attributes:
        first: The training rows if there are any, or else the new ones. Bins are fitted on them.
        start: The place of the first new row.
    """

    def __init__(self, train: Rows | None, new: Rows | None) -> None:
        first = train or new
        assert first is not None
        self.train, self.new, self.first = train, new, first
        self.start = train.height if train else 0

    def keys(self, by: Sequence[Key]) -> Keys:
        """Each row's group."""
        if not ((train := self.train) and (new := self.new)):
            return self.first.keys(by)
        each = [key_types.stacked(str(x), train.coded(x), new.coded(train.fitted(x))) for x in by]
        return Keys.of(each, train.height + new.height)

    def counted(self, both: bool) -> tuple[Outcomes, Array | None]:
        """The outcomes that count, of the first table or of `both`, and the mask of their rows."""
        if not (both and self.train and self.new):
            return self.first.counted, self.first.used
        each = self.train, self.new
        masks = (np.broadcast_to(True, x.height) if x.used is None else x.used for x in each)
        return key_types.stacked_outcomes(self.new.y, *(x.counted for x in each)), chained(*masks)

    def example(self, by: Sequence[Key]) -> tuple[str, object] | None:
        """The name of the broadest key, and its value in the first training row that counts."""
        if not (self.train and by and len(self.train.counted)):
            return None
        (codes, values), used = self.train.coded(by[0]), self.train.used
        return str(by[0]), values[int(codes[0 if used is None else used.argmax()])]
