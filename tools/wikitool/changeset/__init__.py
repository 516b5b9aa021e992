"""Classification of the difference between two git trees."""
