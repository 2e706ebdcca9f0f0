"""The soak: a proxy under overload and faults, for a long time. Run it with bench/soak."""
