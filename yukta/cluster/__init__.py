"""Several engines on one store: who is there, who owns a run, and how they ask each other."""
