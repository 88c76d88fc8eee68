-- Where a group's lists meet the solvers. const.register replaces this one macro, to send them to
-- the compiled solvers of the Python package.
CREATE OR REPLACE MACRO const_311_solve(verb, linked, loss, ys, ws, cs, k) AS
  const_306_solve_in_sql(verb, linked, loss, ys, ws, cs, k);
