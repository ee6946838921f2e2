"""`doctor`: what is wrong with a state, with a stable code and a remedy for each finding."""
