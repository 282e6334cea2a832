"""A verification: a run whose first branches are changes that someone else wrote."""
