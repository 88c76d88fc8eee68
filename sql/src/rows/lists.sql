-- Reading a group as lists, for a solver that needs all its rows; and arithmetic on such lists.
--
-- The lists of separate aggregates stay in step, and are faster than one list of structs.

CREATE MACRO _counted_list(value, y, weight) AS list(value) FILTER (_counts(y, weight));

-- The weights of the rows that count, or NULL if they are all equal by their type.
CREATE MACRO _weight_list(y, weight) AS
  CASE WHEN _is_weighted(first(weight)) THEN _counted_list(weight::DOUBLE, y, weight) END;

CREATE MACRO _list_origin_case
  (times STRUCT(no TEXT), y, weight) AS 0e0,
  (times, y, weight) AS min(y) FILTER (_counts(y, weight));

-- What a list of y is measured from: 0 for numbers, and for times the earliest.
CREATE MACRO _list_origin(y, weight) AS _list_origin_case(_yes_or_no(_is_time(y)), y, weight);

CREATE MACRO _double_list_case
  (kind STRUCT(omitted TEXT), value, y, weight) AS NULL::DOUBLE[],
  (kind STRUCT(numbers TEXT), value, y, weight) AS _counted_list(value::DOUBLE, y, weight),
  (kind STRUCT(times TEXT), value, y, weight) AS invoke(
    lambda _times, _earliest: list_transform(_times, lambda _time: _elapsed(_time, _earliest)),
    _counted_list(value, y, weight), _list_origin(y, weight));

-- The group's y, prediction or offset, as a list of doubles; NULL for an omitted argument.
CREATE MACRO _double_list(value, y, weight) AS _double_list_case(
  _word_type(CASE
    WHEN NOT _is_given(value) THEN 'omitted'
    WHEN _is_time(value) THEN 'times'
    ELSE 'numbers'
  END),
  value, y, weight);

-- Arithmetic.

-- A compensated sum. list_sum loses digits on long lists.
CREATE MACRO _exact_sum(numbers) AS list_aggregate(numbers, 'fsum');

-- The dot product is the quick test, but it can overflow. NaN sorts above infinity.
CREATE MACRO _all_finite(numbers) AS CASE
  WHEN isfinite(list_dot_product(numbers, numbers)) THEN true
  ELSE isfinite(list_min(numbers)) AND isfinite(list_max(numbers))
END;

CREATE MACRO _divide(numbers, divisor) AS invoke(
  lambda _numbers, _divisor: list_transform(_numbers, lambda _number: _number / _divisor),
  numbers, divisor);

-- The same weights, scaled down if their sum could overflow.
CREATE MACRO _summable(weights) AS invoke(
  lambda _weights:
    CASE WHEN list_max(_weights) > 1e280 THEN _divide(_weights, 2 ^ 100) ELSE _weights END,
  weights);

CREATE MACRO _normalize(weights) AS
  invoke(lambda _weights: _divide(_weights, _exact_sum(_weights)), weights);

-- Each row's share of the weight. The shares sum to 1, or are NULL for equal weights.
CREATE MACRO _weight_shares(weights) AS _normalize(_summable(weights));

CREATE MACRO _list_mean(numbers, shares) AS invoke(
  lambda _numbers: CASE
    WHEN shares IS NULL THEN list_aggregate(_numbers, 'favg')
    ELSE list_dot_product(_numbers, shares)
  END,
  numbers);

-- The mean of some losses, which are divided first if their sum overflows.
CREATE MACRO _list_mean_loss(losses, shares) AS invoke(
  lambda _losses: invoke(
    lambda _mean:
      CASE WHEN isinf(_mean) THEN _exact_sum(_divide(_losses, len(_losses))) ELSE _mean END,
    _list_mean(_losses, shares)),
  losses);

CREATE MACRO _less_offsets(targets, offsets) AS CASE
  WHEN offsets IS NULL THEN targets
  ELSE list_transform(targets, lambda _y, _row: _y - offsets[_row])
END;

CREATE MACRO _clamp(number, low, high) AS
  CASE WHEN number < low THEN low WHEN number > high THEN high ELSE number END;

-- Halving first cannot overflow.
CREATE MACRO _midpoint(low, high) AS CASE WHEN low = high THEN low ELSE low / 2 + high / 2 END;
