"""Constants for rows that they were not fitted on."""
