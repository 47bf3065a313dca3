"""What every NumPy function stands on: the conversion of its arguments, and the C library."""
