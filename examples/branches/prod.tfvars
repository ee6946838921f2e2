teams = ["data", "ops", "web"]
