-- The intercept, as an aggregate: the best term to add to each row's offset, on the link scale.

-- Whether the loss with offsets is the loss of y - offset.
CREATE OR REPLACE MACRO const_410_subtracts(loss) AS
  const_112_domain(loss) = 'real' AND const_112_solver(loss) <> 'trimmed';

CREATE OR REPLACE MACRO const_410_residual(y, w, c) AS
  const_141_if_used(const_133_minus(y, c), y, w);

CREATE OR REPLACE MACRO const_410_log_of(mean) AS invoke(lambda _mean: const_150_ln(_mean), mean);

CREATE OR REPLACE MACRO const_411_logit_of(y, w) AS
  const_410_log_of(const_201_target_mean(y, w)) - const_410_log_of(const_143_row_mean(1 - y, y, w));

-- Most intercepts are a best constant: of y - offset, or, without an offset, under the link.
CREATE OR REPLACE MACRO const_412_group_intercept_case(
  how STRUCT(identity TEXT), loss, y, w, o, k
) AS const_141_middle(const_402_minimisers(loss, const_410_residual(y, w, o), w, k)),
  (how STRUCT(log TEXT), loss, y, w, o, k) AS const_410_log_of(const_201_target_mean(y::DOUBLE, w)),
  (how STRUCT(logit TEXT), loss, y, w, o, k) AS const_411_logit_of(y::DOUBLE, w),
  (how STRUCT(half_logit TEXT), loss, y, w, o, k) AS const_411_logit_of(y::DOUBLE, w) / 2,
  (how STRUCT(centred_log TEXT), loss, y, w, o, k) AS const_251_centred_logs(const_253_tally(y, w)),
  (how STRUCT(lists TEXT), loss, y, w, o, k) AS
    const_400_solve_group('intercept', loss, y, w, o, k)[1];

CREATE OR REPLACE MACRO const_413_group_intercept(loss, y, w, o, k) AS
  const_412_group_intercept_case(const_100_word_type(CASE
    WHEN const_100_is_given(o) AND NOT const_410_subtracts(loss) THEN 'lists'
    ELSE const_112_link(loss)
  END), loss, y, w, o, k);
