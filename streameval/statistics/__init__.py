"""Small mergeable summaries of rows, each with its kernels beside it."""
