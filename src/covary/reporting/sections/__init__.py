"""One module for each topic of the page. Each has a `section` that takes the `Analysis`."""
