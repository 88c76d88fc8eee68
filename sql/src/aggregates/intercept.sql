-- The intercept, as an aggregate: the best term to add to each row's offset, on the link scale.

-- Whether the loss with offsets is the loss of y - offset.
CREATE MACRO _subtracts(loss) AS
  _domain(loss) = 'real' AND _solver(loss) <> 'trimmed';

CREATE MACRO _residual(y, w, c) AS
  _if_used(_minus(y, c), y, w);

CREATE MACRO _log_of(mean) AS invoke(lambda _mean: _ln(_mean), mean);

CREATE MACRO _logit_of(y, w) AS
  _log_of(_target_mean(y, w)) - _log_of(_row_mean(1 - y, y, w));

-- Most intercepts are a best constant: of y - offset, or, without an offset, under the link.
CREATE MACRO _group_intercept_case(
  how STRUCT(identity TEXT), loss, y, w, o, k
) AS _middle(_minimisers(loss, _residual(y, w, o), w, k)),
  (how STRUCT(log TEXT), loss, y, w, o, k) AS _log_of(_target_mean(y::DOUBLE, w)),
  (how STRUCT(logit TEXT), loss, y, w, o, k) AS _logit_of(y::DOUBLE, w),
  (how STRUCT(half_logit TEXT), loss, y, w, o, k) AS _logit_of(y::DOUBLE, w) / 2,
  (how STRUCT(centred_log TEXT), loss, y, w, o, k) AS _centred_logs(_tally(y, w)),
  (how STRUCT(lists TEXT), loss, y, w, o, k) AS
    _solve_group('intercept', loss, y, w, o, k)[1];

CREATE MACRO _group_intercept(loss, y, w, o, k) AS
  _group_intercept_case(_word_type(CASE
    WHEN _is_given(o) AND NOT _subtracts(loss) THEN 'lists'
    ELSE _link(loss)
  END), loss, y, w, o, k);
