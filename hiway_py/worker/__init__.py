"""Workers: long-lived processes that run tasks in sandboxes."""
