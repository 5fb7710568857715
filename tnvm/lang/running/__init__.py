"""What can be done with a `Program`: simulate it, count its gates or write out its circuit."""
