"""After the search: fewer local gates, and simple angles."""
