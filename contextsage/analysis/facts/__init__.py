"""Finding values, and deciding which facts follow a summary."""
