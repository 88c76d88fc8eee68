-- The intercept, as an aggregate: the best term to add to each row's offset, on the link scale.

-- Whether the loss with offsets is the loss of y - offset.
CREATE MACRO _const_subtracts(loss) AS
  _const_domain(loss) = 'real' AND _const_solver(loss) <> 'trimmed';

CREATE MACRO _const_residual(y, w, c) AS _const_if_used(_const_minus(y, c), y, w);

CREATE MACRO _const_log_of(mean) AS invoke(lambda _mean: _const_ln(_mean), mean);

CREATE MACRO _const_logit_of(y, w) AS
  _const_log_of(_const_stream_mean(y, w)) - _const_log_of(_const_mean(1 - y, y, w));

-- Most intercepts are a best constant: of y - offset, or, without an offset, under the link.
CREATE MACRO _const_intercept_by(how STRUCT(identity TEXT), loss, y, w, o, k) AS
    _const_middle(_const_minimisers(loss, _const_residual(y, w, o), w, k)),
  (how STRUCT(log TEXT), loss, y, w, o, k) AS _const_log_of(_const_stream_mean(y::DOUBLE, w)),
  (how STRUCT(logit TEXT), loss, y, w, o, k) AS _const_logit_of(y::DOUBLE, w),
  (how STRUCT(half_logit TEXT), loss, y, w, o, k) AS _const_logit_of(y::DOUBLE, w) / 2,
  (how STRUCT(centred_log TEXT), loss, y, w, o, k) AS _const_centred_logs(_const_tally(y, w)),
  (how STRUCT(lists TEXT), loss, y, w, o, k) AS
    _const_solve_group('intercept', loss, y, w, o, k)[1];

CREATE MACRO _const_intercept(loss, y, w, o, k) AS _const_intercept_by(_const_on(CASE
  WHEN _const_given(o) AND NOT _const_subtracts(loss) THEN 'lists' ELSE _const_link(loss)
END), loss, y, w, o, k);
