"""kube-scheduler's filters, one in each module. Each yields the Nodes that it rules out."""
