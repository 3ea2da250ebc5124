"""From the columns of a file to the metrics that suit them."""
