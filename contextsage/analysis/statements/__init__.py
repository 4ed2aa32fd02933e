"""Finding instructions and corrections in prose."""
