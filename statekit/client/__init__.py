"""`Client`, which assembles each command's run for a program and for the command line alike."""
