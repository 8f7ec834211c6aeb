"""From a Dataset to samples on the devices, and the statistics measured on the way."""
