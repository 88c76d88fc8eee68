"""Ways to hold rows out: which rows each row's constant may be fitted on."""
