"""Top-k and the merge of sorted lists."""
