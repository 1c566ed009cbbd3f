"""The CEL that is derived from a policy and the rules: for our webhooks, and for the export."""
