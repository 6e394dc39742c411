"""The minimisers. Each is a generator that changes labels in place and yields after each sweep."""
