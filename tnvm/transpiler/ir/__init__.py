"""The intermediate representation that passes work on, and its conversion to and from circuits."""
