"""What answers a task: a model behind the gateway, or a program."""
