-- The intercept, as an aggregate: the best term to add to each row's offset, on the link scale.

-- Whether the loss with offsets is just the loss of y - offset.
CREATE MACRO _subtracts_offsets(loss) AS _domain(loss) = 'real' AND _solver(loss) <> 'trimmed';

CREATE MACRO _residual(y, weight, pred) AS _if_counted(_minus(y, pred), y, weight);

CREATE MACRO _log_of(mean) AS invoke(lambda _mean: _ln(_mean), mean);

-- The share of negatives is a mean of its own, since 1 - share would lose its digits near 1.
CREATE MACRO _logit_of_mean(y, weight) AS
  _log_of(_target_mean(y, weight)) - _log_of(_row_mean(1 - y, y, weight));

-- Most intercepts are a best constant: of y - offset, or, without an offset, under the link.
CREATE MACRO _group_intercept_case
  (how STRUCT(identity TEXT), loss, y, weight, row_offset, params) AS
    _middle(_minimisers(loss, _residual(y, weight, row_offset), weight, params)),
  (how STRUCT(log TEXT), loss, y, weight, row_offset, params) AS
    _log_of(_target_mean(y::DOUBLE, weight)),
  (how STRUCT(logit TEXT), loss, y, weight, row_offset, params) AS
    _logit_of_mean(y::DOUBLE, weight),
  (how STRUCT(half_logit TEXT), loss, y, weight, row_offset, params) AS
    _logit_of_mean(y::DOUBLE, weight) / 2,
  (how STRUCT(centred_log TEXT), loss, y, weight, row_offset, params) AS
    _centred_logs(_tally(y, weight)),
  (how STRUCT(lists TEXT), loss, y, weight, row_offset, params) AS
    _solve_group('intercept', loss, y, weight, row_offset, params)[1];

CREATE MACRO _group_intercept(loss, y, weight, row_offset, params) AS _group_intercept_case(
  _word_type(CASE
    WHEN _is_given(row_offset) AND NOT _subtracts_offsets(loss) THEN 'lists'
    ELSE _link(loss)
  END),
  loss, y, weight, row_offset, params);
