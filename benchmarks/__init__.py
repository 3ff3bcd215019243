"""edgebox beside its peers, timed in one run. `make bench` writes docs/performance.md."""
