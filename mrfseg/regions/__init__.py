"""The second paper: regions without supervision, by an energy with label costs."""
