"""What an upgrade would meet: on one device, for one workload, or in a whole campaign."""
