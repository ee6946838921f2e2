teams = ["web", "data"]
