"""Write a `TracedProgram` as QIR, and run that on qirrunner."""
