"""Results as one self-contained page. Each command has a module here with a `write_report`."""
