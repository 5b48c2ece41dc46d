"""The meter: keeps the budget, runs the ladder, and answers each step."""
