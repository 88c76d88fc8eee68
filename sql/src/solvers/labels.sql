-- Label losses. Each works from a group's "tally": its (label, share) pairs.

CREATE MACRO _pair_values(pairs) AS
  list_transform(pairs, lambda _pair: _pair[2]);

-- Sums each run of equal labels in a sorted list of (label, weight) pairs.
CREATE MACRO _sum_runs(pairs) AS invoke(
  lambda _sorted: invoke(
    lambda _starts, _weights: list_transform(_starts, lambda _start, _run: (
      _sorted[_start][1],
      _fsum(list_select(_weights,
        range(_start, coalesce(_starts[_run + 1], len(_sorted) + 1))))
    )),
    list_filter(range(1, len(_sorted) + 1),
      lambda _at: _at = 1 OR _sorted[_at][1] IS DISTINCT FROM _sorted[_at - 1][1]),
    _pair_values(_sorted)),
  list_sort(pairs, 'ASC', 'NULLS LAST'));

CREATE MACRO _histogram(y, w) AS list_transform(
  map_entries(histogram(_if_weighed(y, w))),
  lambda _entry: (_entry['key'], _entry['value']::DOUBLE));

-- histogram ignores collations, so its text is summed again by sorting, which obeys them.
CREATE MACRO _label_counts(how STRUCT(plain TEXT), y, w) AS
  _histogram(y, w),
  (how STRUCT(text TEXT), y, w) AS _sum_runs(_histogram(y, w)),
  (how STRUCT(weighted TEXT), y, w) AS
    _sum_runs(list_zip(_used_list(y, y, w),
      _summable(_used_list(w::DOUBLE, y, w))));

CREATE MACRO _tally(y, w) AS invoke(
  lambda _counts: CASE WHEN len(_counts) > 0 THEN invoke(
    lambda _total: list_transform(_counts, lambda _count: (_count[1], _count[2] / _total)),
    _fsum(_pair_values(_counts))) END,
  _label_counts(_word_type(CASE
    WHEN _is_weighted(w) THEN 'weighted'
    WHEN _type_name(y) LIKE '%VARCHAR%' THEN 'text'
    ELSE 'plain'
  END), y, w));

CREATE MACRO _first_label(pairs, test) AS
  list_min(list_transform(pairs, lambda _pair: CASE WHEN invoke(test, _pair[2]) THEN _pair[1] END));

CREATE MACRO _mode(tally) AS invoke(lambda _tally: invoke(
  lambda _most: _first_label(_tally, lambda _share: _share >= _most - 1e-14),
  list_max(_pair_values(_tally))), tally);

CREATE MACRO _sorted_map(pairs) AS
  map_from_entries(list_sort(pairs, 'ASC', 'NULLS LAST'));

-- f(share, 1 - share), summed over the labels. A share near 1 takes its rest from the others.
CREATE MACRO _sum_shares(tally, f) AS invoke(lambda _shares: invoke(
  lambda _minor: _fsum(list_transform(_shares, lambda _share:
    invoke(f, _share, CASE WHEN _share > 0.75 THEN _minor ELSE 1 - _share END))),
  _fsum(list_transform(_shares, lambda _share: CASE WHEN _share > 0.75 THEN 0
    ELSE _share END))),
  _pair_values(tally));

CREATE MACRO _minority(tally) AS invoke(
  lambda _shares: CASE WHEN len(_shares) = 1 THEN 0 ELSE _fsum(_shares[2:]) END,
  list_sort(_pair_values(tally), 'DESC', 'NULLS LAST'));

-- entries[label] would ignore the label's collation.
CREATE MACRO _lookup(entries, label) AS
  map_values(entries)[list_position(map_keys(entries), label)];

CREATE MACRO _as_label(key, label) AS CASE
  WHEN cast_to_type(key, label) = key THEN cast_to_type(key, label)
  WHEN _abort('cost: the labels of costs must have the type of y, got ' || key) = 0
    THEN NULL
END;

CREATE MACRO _cost_of(costs, actual, guess) AS
  _lookup(_lookup(costs, actual), guess)::DOUBLE;

-- (label, expected cost) for each label of the matrix, in y's type.
CREATE MACRO _expected_costs(tally, costs) AS invoke(
  lambda _tally, _costs: list_transform(map_keys(_costs), lambda _guess: (
    _as_label(_guess, _tally[1][1]),
    _fsum(list_transform(_tally, lambda _pair:
      _pair[2] * _cost_of(_costs, _pair[1], _guess)))
  )),
  tally, costs);

CREATE MACRO _cheapest(expected) AS invoke(lambda _expected: invoke(
  lambda _least: _first_label(_expected, lambda _cost: _cost <= _least * (1 + 1e-14)),
  list_min(_pair_values(_expected))), expected);

CREATE MACRO _chance(c, y) AS coalesce(_lookup(c, y)::DOUBLE, 0);

-- The loss of a row's class probabilities. It is NaN if any of them is.
CREATE MACRO _shares_loss(name STRUCT(gini TEXT), y, c) AS
    pow(1 - _chance(c, y), 2) + coalesce(_fsum(list_transform(map_entries(c),
      lambda _entry: (_entry['key'] <> y)::DOUBLE * _entry['value'] * _entry['value'])), 0),
  (name STRUCT(cross_entropy TEXT), y, c) AS
    invoke(lambda _own: 0 - _ln(_own), _chance(c, y))
    + coalesce(0 * list_max(map_values(c))::DOUBLE, 0);

-- A label's part of the loss of the best shares.
CREATE MACRO _impurity(name STRUCT(gini TEXT), share, rest) AS share * rest,
  (name STRUCT(cross_entropy TEXT), share, rest) AS _surprise(share, share, rest);

CREATE MACRO _centred_logs(tally) AS invoke(lambda _tally: invoke(
  lambda _mean:
    _sorted_map(list_transform(_tally, lambda _pair: (_pair[1], ln(_pair[2]) - _mean))),
  list_avg(list_transform(_tally, lambda _pair: ln(_pair[2])))), tally);
