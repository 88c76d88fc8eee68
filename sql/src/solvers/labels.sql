-- Label losses. Each works from a group's "tally": a list with an entry for each label, whose
-- `value` is the label's share of the weight. Entries are {key, value}, as those of a MAP are.

CREATE MACRO _entry_values(entries) AS list_transform(entries, lambda _entry: _entry['value']);

CREATE MACRO _sorted_map(entries) AS map_from_entries(list_sort(entries, 'ASC', 'NULLS LAST'));

-- The tally.

-- The places, in a sorted list of (label, weight) pairs, at which a new label starts.
CREATE MACRO _run_starts(pairs) AS list_filter(
  range(1, len(pairs) + 1),
  lambda _place: _place = 1 OR pairs[_place][1] IS DISTINCT FROM pairs[_place - 1][1]);

-- An entry for each label of some (label, weight) pairs, with the sum of its weights.
CREATE MACRO _sum_by_label(pairs) AS invoke(
  lambda _sorted: invoke(
    lambda _starts, _weights: list_transform(_starts, lambda _start, _run: {
      key: _sorted[_start][1],
      value: _exact_sum(
        list_select(_weights, range(_start, coalesce(_starts[_run + 1], len(_sorted) + 1))))
    }),
    _run_starts(_sorted), list_transform(_sorted, lambda _pair: _pair[2])),
  list_sort(pairs, 'ASC', 'NULLS LAST'));

CREATE MACRO _label_counts(y, weight) AS map_entries(histogram(_if_weighed(y, weight)));

-- histogram ignores collations, so its text is summed again by sorting, which obeys them.
CREATE MACRO _label_weights_case
  (how STRUCT(plain TEXT), y, weight) AS _label_counts(y, weight),
  (how STRUCT(text TEXT), y, weight) AS _sum_by_label(list_transform(
    _label_counts(y, weight), lambda _entry: (_entry['key'], _entry['value']::DOUBLE))),
  (how STRUCT(weighted TEXT), y, weight) AS _sum_by_label(
    list_zip(_counted_list(y, y, weight), _summable(_counted_list(weight::DOUBLE, y, weight))));

CREATE MACRO _as_shares(entries) AS invoke(
  lambda _total: list_transform(entries,
    lambda _entry: {key: _entry['key'], value: _entry['value']::DOUBLE / _total}),
  _exact_sum(_entry_values(entries)::DOUBLE[]));

-- The tally of a group, as an aggregate; NULL if no row counts.
CREATE MACRO _tally(y, weight) AS invoke(
  lambda _entries: CASE WHEN len(_entries) > 0 THEN _as_shares(_entries) END,
  _label_weights_case(
    _word_type(CASE
      WHEN _is_weighted(weight) THEN 'weighted'
      WHEN _type_name(y) LIKE '%VARCHAR%' THEN 'text'
      ELSE 'plain'
    END),
    y, weight));

-- The mode.

-- The smallest label whose value passes a test, which is a lambda.
CREATE MACRO _first_label(entries, test) AS list_min(list_transform(entries,
  lambda _entry: CASE WHEN invoke(test, _entry['value']) THEN _entry['key'] END));

CREATE MACRO _mode(tally) AS invoke(
  lambda _entries: invoke(
    lambda _most: _first_label(_entries, lambda _share: _share >= _most - _tie()),
    list_max(_entry_values(_entries))),
  tally);

-- The share that the mode misses. Adding up the others keeps digits that 1 - largest would lose.
CREATE MACRO _minority(tally) AS invoke(
  lambda _shares: CASE WHEN len(_shares) = 1 THEN 0 ELSE _exact_sum(_shares[2:]) END,
  list_sort(_entry_values(tally), 'DESC', 'NULLS LAST'));

-- A matrix of costs.

-- by_label[label] would ignore the label's collation.
CREATE MACRO _look_up(by_label, label) AS
  map_values(by_label)[list_position(map_keys(by_label), label)];

CREATE MACRO _cost_of(costs, actual, predicted) AS
  _look_up(_look_up(costs, actual), predicted)::DOUBLE;

-- A label of the matrix, in the type of y.
CREATE MACRO _in_type_of(y, label) AS CASE
  WHEN cast_to_type(label, y) = label THEN cast_to_type(label, y)
  WHEN _abort('cost: the labels of costs must have the type of y, got ' || label) = 0 THEN NULL
END;

-- An entry for each label of the matrix, whose value is the mean cost of predicting it.
CREATE MACRO _expected_costs(tally, costs) AS invoke(
  lambda _entries, _costs: list_transform(map_keys(_costs), lambda _predicted: {
    key: _in_type_of(_entries[1]['key'], _predicted),
    value: _exact_sum(list_transform(_entries,
      lambda _actual: _actual['value'] * _cost_of(_costs, _actual['key'], _predicted)))
  }),
  tally, costs);

CREATE MACRO _cheapest(expected_costs) AS invoke(
  lambda _entries: invoke(
    lambda _least: _first_label(_entries, lambda _cost: _cost <= _least * (1 + _tie())),
    list_min(_entry_values(_entries))),
  expected_costs);

-- Class shares.

-- The probability that a map gives to the label y. A label that it leaves out has none.
CREATE MACRO _chance(pred, y) AS coalesce(_look_up(pred, y)::DOUBLE, 0);

CREATE MACRO _others_squared(pred, y) AS coalesce(
  _exact_sum(list_transform(map_entries(pred),
    lambda _entry: (_entry['key'] <> y)::DOUBLE * _entry['value'] * _entry['value'])),
  0);

CREATE MACRO _shares_loss_case
  (name STRUCT(gini TEXT), y, pred) AS pow(1 - _chance(pred, y), 2) + _others_squared(pred, y),
  -- Adding 0 times the greatest probability passes on a NaN.
  (name STRUCT(cross_entropy TEXT), y, pred) AS
    invoke(lambda _own: 0 - _ln(_own), _chance(pred, y))
    + coalesce(0 * list_max(map_values(pred))::DOUBLE, 0);

-- The loss of a row's class probabilities. It is NaN if any of them is.
CREATE MACRO _shares_loss(loss, y, pred) AS
  _shares_loss_case(_word_type(_loss_name(loss)), y, pred);

-- One label's part of the loss of the best shares.
CREATE MACRO _impurity_case
  (name STRUCT(gini TEXT), share, complement) AS share * complement,
  (name STRUCT(cross_entropy TEXT), share, complement) AS _surprise(share, share, complement);

-- At most one share is this large. 1 - share would lose its digits, so its complement is the sum of
-- the others.
CREATE MACRO _dominates(share) AS share > 0.75;

-- The loss of the best shares, which are those of the tally itself.
CREATE MACRO _impurity(loss, tally) AS invoke(
  lambda _shares: invoke(
    lambda _others: _exact_sum(list_transform(_shares, lambda _share: _impurity_case(
      _word_type(_loss_name(loss)),
      _share, CASE WHEN _dominates(_share) THEN _others ELSE 1 - _share END))),
    _exact_sum(list_transform(_shares,
      lambda _share: CASE WHEN _dominates(_share) THEN 0 ELSE _share END))),
  _entry_values(tally));

-- The intercept of cross_entropy: a map of the log shares, less their mean.
CREATE MACRO _centred_logs(tally) AS invoke(
  lambda _entries: invoke(
    lambda _mean_log: _sorted_map(list_transform(_entries,
      lambda _entry: {key: _entry['key'], value: ln(_entry['value']) - _mean_log})),
    list_avg(list_transform(_entries, lambda _entry: ln(_entry['value'])))),
  tally);
