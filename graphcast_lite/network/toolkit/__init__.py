"""Graph networks beyond GraphCast: globals and registers, compositions, diagnostics."""
