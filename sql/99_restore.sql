-- Put back the setting that 01_store.sql changed.
SET enable_macro_dependencies =
  coalesce(getvariable('_const_setting'), current_setting('enable_macro_dependencies'));
RESET VARIABLE _const_setting;
