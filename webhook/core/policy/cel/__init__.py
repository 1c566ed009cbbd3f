"""The CEL that is derived from a policy and the rules: for the export, and for the chart."""
