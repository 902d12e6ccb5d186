"""`/engine/ws`: subscriptions to the events of runs, the catalogue and the cluster."""
