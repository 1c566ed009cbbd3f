"""Finding records in logs, a database or the cluster, and showing them."""
