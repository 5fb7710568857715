"""What every long computation shares: the budget, the clock, the workers and the progress bar."""
