"""Where and how compiled code runs: devices, clusters, compiling and the memory plan."""
