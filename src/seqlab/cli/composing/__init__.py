"""From a command line and the YAML files to a config."""
