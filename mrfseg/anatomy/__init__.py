"""What is known of heads: the label table, the skull, and a phantom."""
