"""The models of `dioid.structures`, and their base."""
