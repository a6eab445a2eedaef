"""rq and Redis. A message only wakes a worker; the state of every run is in the database."""
