-- What const.register puts in the place of ../31_seam.sql. `solver_udf` stands for its function,
-- which takes one value of each parameter, so a parameter that is a grouping column stays in SQL.
CREATE OR REPLACE MACRO const_310_solve_case(
  constant STRUCT(yes TEXT), verb, linked, loss, ys, ws, cs, k
) AS solver_udf(verb, loss, const_110_double_parameters(k), const_110_q_list(k['q']), ys, ws, cs),
  (constant, verb, linked, loss, ys, ws, cs, k) AS
    const_306_solve_in_sql(verb, linked, loss, ys, ws, cs, k);

CREATE OR REPLACE MACRO const_311_solve(verb, linked, loss, ys, ws, cs, k) AS const_310_solve_case(
  const_101_yes_or_no(const_100_is_constant(k)), verb, linked, loss, ys, ws, cs, k);
