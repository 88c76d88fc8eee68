"""Write the path to each leaf, in words and in SQL, with one condition for each feature on it."""

import math
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import polars as pl

from polars_const.tables import conditions
from polars_const.trees.aliases import Ids, Label
from polars_const.trees.allowed import Allowed, condition
from polars_const.trees.feature_values import SINGLE_DIGITS, FeatureValues
from polars_const.trees.features import Features, column_names
from polars_const.trees.model import Model
from polars_const.trees.phrases import Sql, Words, comparison, listing
from polars_const.trees.records import Split, Statistic

LISTED = 2_000_000  # distinct values of a statistic's columns, times trees, that rules may list

Parts: TypeAlias = tuple[int | Split, ...]  # what a statistic is computed from


class Rule(NamedTuple):
    """A condition in words, and in SQL unless it tests something that is not a column of X."""

    words: str
    sql: str | None


class Feature(NamedTuple):
    """One of the model's features, with the means to write conditions on it."""

    values: FeatureValues
    words: Words
    sql: Sql | None


class Step(NamedTuple):
    """What a path has left of one feature so far, and the condition for that."""

    allowed: Allowed
    rule: Rule


class Joint(NamedTuple):
    """The parts of a statistic, taken together. Row i has `labels[codes[i]]`."""

    name: str
    labels: list[Label]
    codes: Ids


Path: TypeAlias = dict[int | Statistic, Step]  # by feature, in the order of their first splits


class Rules:
    """The rules of a model's trees, which select their leaves' rows of X."""

    def __init__(self, model: Model, X: Features, trees: int) -> None:
        self._model = model
        self._X = X
        self._trees = trees
        self._reading = model.reading(X.taken)
        self._by_column = X.given.tocsc() if hasattr(X.given, "tocsc") else X.given
        self._feature = cache(self._read_feature)
        self._joint = cache(self._read_joint)

    def of(self, tree: int, ids: Ids) -> dict[int, Rule]:
        """The rule of every leaf, by id, given each row's leaf."""
        splits = self._model.splits(tree, self._X.taken)
        listed = cache(partial(self._listed_by_leaf, tree=tree, ids=ids))
        root = next(iter(splits), 0)
        pending: list[tuple[int, Path]] = [(root, {})]
        found = {}
        while pending:
            node, path = pending.pop()
            if node in splits:
                split = splits[node]
                pending.append((split.left, self._extended(path, split, left=True)))
                pending.append((split.right, self._extended(path, split, left=False)))
                continue
            rules = []
            for feature, step in path.items():
                by_leaf = listed(feature.parts) if isinstance(feature, Statistic) else {}
                rules.append(by_leaf.get(node, step.rule))
            found[node] = _all_of(rules)
        return found

    def _read_feature(self, place: int) -> Feature:
        name = self._X.names[place]
        values = FeatureValues(self._by_column, place, self._reading)
        sql = None
        if self._X.before_pipeline is None:
            sql = Sql.of(name, values)
        elif source := self._passed_through(name, values):
            source_name, values = source
            sql = Sql.of(source_name, values)
        return Feature(values=values, words=Words(name, values), sql=sql)

    def _passed_through(self, name: str, values: FeatureValues) -> tuple[str, FeatureValues] | None:
        """The user's column that a pipeline handed on as this feature: its name and values."""
        X = self._X.before_pipeline
        if X is None or len(X.shape) != 2:  # such as a list of documents
            return None
        for place, source_name in enumerate(column_names(X)):
            # A ColumnTransformer puts the name of its step before that of the column.
            if name == source_name or name.endswith(f"__{source_name}"):
                source = FeatureValues(X, place, self._reading)
                if _are_equal(source, values):
                    return source_name, source
        return None

    def _extended(self, path: Path, split: Split, *, left: bool) -> Path:
        """A path, with one side of one more split."""
        allowed = path[split.feature].allowed if split.feature in path else Allowed()
        return path | {split.feature: self._step(allowed, split, left=left)}

    def _step(self, allowed: Allowed, split: Split, *, left: bool) -> Step:
        """What one side of a split leaves of its feature, and the condition for that."""
        if isinstance(split.feature, Statistic):
            allowed = allowed.after(split, split.test, left=left)
            return Step(allowed=allowed, rule=self._by_name(split.feature, allowed))
        values, words, sql = self._feature(split.feature)
        if isinstance(split.test, frozenset):
            allowed = allowed.after(split, split.test, left=left)
            markers = values.markers if split.feature in self._reading.coded else []
        else:
            allowed = allowed.after(split, values.cut(split.test), left=left)
            markers = values.markers
            if sql is not None and sql.holds_text:
                sql = None
        rule = Rule(
            words=condition(words, values, allowed, markers),
            sql=None if sql is None else condition(sql, values, allowed, markers),
        )
        return Step(allowed=allowed, rule=rule)

    def _by_name(self, statistic: Statistic, allowed: Allowed) -> Rule:
        """The condition on a statistic itself, for when its parts have too many values to list."""
        places = [part if isinstance(part, int) else part.feature for part in statistic.parts]
        names = ", ".join(self._X.names[place] for place in places if isinstance(place, int))
        low = None if math.isinf(allowed.low) else f"{allowed.low:.{SINGLE_DIGITS}g}"
        high = None if math.isinf(allowed.high) else f"{allowed.high:.{SINGLE_DIGITS}g}"
        words = comparison(f"{statistic.name}({names})", low, high, strict=self._reading.strict)
        return Rule(words=words, sql=None)

    def _listed_by_leaf(self, parts: Parts, *, tree: int, ids: Ids) -> dict[int, Rule]:
        """A statistic depends on its parts alone, so a leaf can list those that its rows have."""
        joint = self._joint(parts)
        if len(joint.labels) * self._trees > LISTED:
            return {}
        labels_by_leaf: list[list[Label]] = [[] for _ in self._model.trees[tree].values]
        seen = pl.DataFrame({"leaf": ids, "code": joint.codes}).unique()
        for leaf, code in seen.iter_rows():
            labels_by_leaf[leaf].append(joint.labels[code])
        in_sql = None
        if len(parts) == 1 and isinstance(parts[0], int):
            in_sql = self._feature(parts[0]).sql
        rules = {}
        for leaf, labels in enumerate(labels_by_leaf):
            sql = None if in_sql is None else in_sql.among(frozenset(labels))
            rules[leaf] = Rule(words=f"{joint.name} in {listing(labels)}", sql=sql)
        return rules

    def _read_joint(self, parts: Parts) -> Joint:
        names, columns = zip(*map(self._part, parts), strict=True)
        if len(parts) == 1:
            name = names[0]
            rows = columns[0]
        else:
            name = f"({', '.join(names)})"
            rows = zip(*columns, strict=True)
        code_of: dict[Label, int] = {}
        codes = np.fromiter((code_of.setdefault(row, len(code_of)) for row in rows), np.uint32)
        narrow_codes = codes.astype(np.min_scalar_type(len(code_of)))
        return Joint(name=name, labels=list(code_of), codes=narrow_codes)

    def _part(self, part: int | Split) -> tuple[str, list[Label]]:
        """One part of a statistic in words, and each row's label, or its side of the split."""
        if isinstance(part, int):
            return self._X.names[part], self._feature(part).values.whole().tolist()
        values = self._feature(cast(int, part.feature)).values.whole().astype(np.float32)
        above = values > cast(float, part.test)
        goes_right = np.where(np.isnan(values), not part.missing_left, above)
        return self._step(Allowed(), part, left=False).rule.words, goes_right.tolist()


def _all_of(rules: Iterable[Rule]) -> Rule:
    """The rule that all of these hold, each said once."""
    distinct = dict.fromkeys(rules)
    words = " and ".join(rule.words for rule in distinct) or "all rows"
    parts = [rule.sql for rule in distinct if rule.sql is not None]
    return Rule(words=words, sql=conditions.all_of(parts) if len(parts) == len(distinct) else None)


def _are_equal(source: FeatureValues, feature: FeatureValues) -> bool:
    """Whether two columns hold the same numbers, or the same labels, in every row."""
    try:
        columns = source.series(), feature.series()
    except ValueError:  # a column of mixed objects
        return False
    if all(column.dtype.is_numeric() or column.dtype == pl.Boolean for column in columns):
        first, second = (column.cast(pl.Float64).fill_nan(None) for column in columns)
    else:
        first, second = (column.cast(pl.String) for column in columns)
    return first.equals(second)
