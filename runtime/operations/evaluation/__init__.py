"""The trials behind `folkmoot eval`."""
