"""How fast GraphCast runs on this machine, and the check of the fused kernel."""
