"""Making a node's attempts in another process. A plugin brings the means of getting there."""
