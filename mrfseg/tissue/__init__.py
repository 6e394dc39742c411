"""From intensities to the cost of each class: noise, the bias field and the mixture."""
