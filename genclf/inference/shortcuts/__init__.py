"""What is asked of a conjugate posterior's draws, without drawing every parameter at once."""
