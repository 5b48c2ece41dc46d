"""HTTP for orchestrators with no broker client: steps, tasks, the model proxy and the task page."""
