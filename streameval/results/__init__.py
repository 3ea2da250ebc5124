"""What `compute` returns, and how it prints, plots and flattens."""
