"""The means of observables, with their gradients, for `Expectation`."""
