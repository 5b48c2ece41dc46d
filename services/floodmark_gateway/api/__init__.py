"""The routes for steps and tasks, and the OpenAPI document."""
