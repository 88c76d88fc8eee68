"""The best constant per group, for any loss."""

from polars_const.catalogue import Loss, convex, loss, losses
