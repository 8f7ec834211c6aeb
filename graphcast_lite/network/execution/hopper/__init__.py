"""A forecast step on one fused kernel, for NVIDIA's Hopper cards (H100, H200, GH200).

    operands      what the kernel is given, and in which order its rows and columns are
    twin          what it computes, in plain jax.numpy: start here
    kernel        how it computes one tile of rows
    launch        how the tiles and the weights are shared out on the card
    weight_ring   the weights' way through shared memory
    registers     loads and stores with hand-made addresses
    fused         the network's operations, on the kernel or on its twin

The four in the middle import Pallas, which is slow to load, so they are imported on first use.
"""
