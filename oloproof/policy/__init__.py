"""Reading a policy, deciding its rules on the estimates, and combining the decisions into a gate."""
