"""One module for each output format. A renderer lays out the view model and computes nothing."""
