"""Each API to and from `Message`. No other layer knows the keys of an API's messages."""
