"""Write a `Program` as QIR, and run that on qirrunner."""
