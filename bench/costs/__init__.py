"""What Jettison costs, beside its peers. Run it with bench/compare."""
