-- Label losses. Each works from a group's "tally": its (label, share) pairs.

CREATE OR REPLACE MACRO _const_values(pairs) AS list_transform(pairs, lambda _pair: _pair[2]);

-- Sums each run of equal labels in a sorted list of (label, weight) pairs.
CREATE OR REPLACE MACRO _const_sum_runs(pairs) AS invoke(
  lambda _sorted: invoke(
    lambda _starts, _weights: list_transform(_starts, lambda _start, _run: (
      _sorted[_start][1],
      _const_fsum(list_select(_weights,
        range(_start, coalesce(_starts[_run + 1], len(_sorted) + 1))))
    )),
    list_filter(range(1, len(_sorted) + 1),
      lambda _at: _at = 1 OR _sorted[_at][1] IS DISTINCT FROM _sorted[_at - 1][1]),
    _const_values(_sorted)),
  list_sort(pairs, 'ASC', 'NULLS LAST'));

CREATE OR REPLACE MACRO _const_counts_by(how STRUCT("BOOLEAN" TEXT), label, y, w) AS
    list_transform(map_entries(histogram(label)), lambda _entry:
      (_entry['key'], _entry['value']::DOUBLE)),
  (how, label, y, w) AS _const_sum_runs(_const_list((label, _const_number(w)), y, w));

-- `label` is y, with whatever check the loss needs.
CREATE OR REPLACE MACRO _const_tally_of(loss, y, w, label) AS invoke(
  lambda _counts, _total: list_transform(_counts, lambda _count: (_count[1], _count[2] / _total)),
  _const_counts_by(_const_on_type(w), _const_weighed(loss, y, w, label), y, w),
  _const_total(loss, y, w));

CREATE OR REPLACE MACRO _const_tally(loss, y, w) AS
  _const_tally_of(loss, y, w, _const_label(loss, 'y', y));

CREATE OR REPLACE MACRO _const_first_label(pairs, test) AS
  list_min(list_transform(pairs, lambda _pair: CASE WHEN invoke(test, _pair[2]) THEN _pair[1] END));

CREATE OR REPLACE MACRO _const_mode(tally) AS invoke(lambda _tally: invoke(
  lambda _most: _const_first_label(_tally, lambda _share: _share >= _most - 1e-14),
  list_max(_const_values(_tally))), tally);

CREATE OR REPLACE MACRO _const_map(pairs) AS
  map_from_entries(list_sort(pairs, 'ASC', 'NULLS LAST'));

-- f(share, 1 - share), summed over the labels. A share near 1 takes its rest from the others.
CREATE OR REPLACE MACRO _const_sum_shares(tally, f) AS invoke(lambda _shares: invoke(
  lambda _minor: _const_fsum(list_transform(_shares, lambda _share:
    invoke(f, _share, CASE WHEN _share > 0.75 THEN _minor ELSE 1 - _share END))),
  _const_fsum(list_transform(_shares, lambda _share: CASE WHEN _share > 0.75 THEN 0
    ELSE _share END))),
  _const_values(tally));

CREATE OR REPLACE MACRO _const_minority(tally) AS invoke(
  lambda _shares: CASE WHEN len(_shares) = 1 THEN 0 ELSE _const_fsum(_shares[2:]) END,
  list_sort(_const_values(tally), 'DESC', 'NULLS LAST'));

CREATE OR REPLACE MACRO _const_listed(role, label, costs) AS CASE
  WHEN NOT list_contains(map_keys(costs), label)
  THEN _const_fail('cost', role || ' must be a label of costs', label) ELSE label END;

CREATE OR REPLACE MACRO _const_as_label(key, label) AS CASE
  WHEN cast_to_type(key, label) = key THEN cast_to_type(key, label)
  WHEN _const_abort('cost: the labels of costs must have the type of y, got ' || key) = 0 THEN NULL
END;

-- The default lets a malformed matrix bind, so that the verb can refuse it in its own words.
CREATE OR REPLACE MACRO _const_cost(type STRUCT("MAP" TEXT), costs, actual, guess) AS
    costs[actual][guess]::DOUBLE,
  (type, costs, actual, guess) AS NULL::DOUBLE;

-- (label, expected cost) for each label of the matrix, in y's type.
CREATE OR REPLACE MACRO _const_expected_costs(y, w, costs) AS invoke(
  lambda _tally, _costs: list_transform(map_keys(_costs), lambda _guess: (
    _const_as_label(_guess, _tally[1][1]),
    _const_fsum(list_transform(_tally, lambda _pair:
      _pair[2] * _const_cost(_const_on_matrix(costs), _costs, _pair[1], _guess)))
  )),
  _const_tally_of('cost', y, w, _const_listed('y', y, costs)), costs);

CREATE OR REPLACE MACRO _const_cheapest(expected) AS invoke(lambda _expected: invoke(
  lambda _least: _const_first_label(_expected, lambda _cost: _cost <= _least * (1 + 1e-14)),
  list_min(_const_values(_expected))), expected);

-- The loss of a row's class probabilities. The default is for a c that the verb then refuses.
CREATE OR REPLACE MACRO _const_shares_loss(name STRUCT(gini TEXT), y, c) AS
    pow(1 - coalesce(c[y]::DOUBLE, 0), 2) + coalesce(_const_fsum(list_transform(map_entries(c),
      lambda _entry: (_entry['key'] <> y)::DOUBLE * _entry['value'] * _entry['value'])), 0),
  (name STRUCT(cross_entropy TEXT), y, c) AS
    invoke(lambda _own: 0 - _const_ln(_own), coalesce(c[y]::DOUBLE, 0)),
  (name, y, c) AS NULL::DOUBLE;

-- The sum of a row's class probabilities, each of them checked.
CREATE OR REPLACE MACRO _const_chances(type STRUCT("MAP" TEXT), loss, role, c) AS
    _const_fsum(list_transform(map_values(c), lambda _chance:
      _const_within({unit: ''}, loss, role, _chance::DOUBLE, NULL))),
  (type, loss, role, c) AS 0e0;

-- A null among a row's class probabilities skips the row.
CREATE OR REPLACE MACRO _const_if_complete(type STRUCT("MAP" TEXT), c, w) AS
    CASE WHEN list_count(map_values(c)) = cardinality(c) THEN w END,
  (type, c, w) AS w;

CREATE OR REPLACE MACRO _const_complete_weight(c, w) AS
  _const_if_complete(_const_on_type(c), c, w);

