"""A forecast step on one fused kernel, for NVIDIA's Hopper cards (H100, H200, GH200).

    twin          what the kernel computes, in plain jax.numpy: start here
    operands      what it is given, and in which order
    weights       from an MLP's weights to those operands
    tiling        from a layout's edges to those operands
    fused         the executor, which runs the network on the kernel or on its twin
    lowered       the kernel's own cache on disk
    uses          each way in which a step uses the kernel, for checks

    kernel        the kernel's work on one tile of rows
    launch        how the tiles are shared out on the card
    weight_ring   the weights' way through shared memory
    registers     loads and stores with hand-made addresses

The last four import Pallas, which is slow to load, so they are imported on first use.
"""
