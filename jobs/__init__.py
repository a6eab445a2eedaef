"""What rq workers run. Each job is only an entry point."""
