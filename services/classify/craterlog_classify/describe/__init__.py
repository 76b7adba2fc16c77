"""From the deciding rule to the fields of a failed build."""
