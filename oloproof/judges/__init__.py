"""Human labels, and the validation of judges against them."""
