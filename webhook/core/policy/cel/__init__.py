"""The four placement rules as native ValidatingAdmissionPolicies."""
