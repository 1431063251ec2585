"""The paper's other methods, as `corrkernel.methods` exports them.

Users call the exported functions directly, so each checks its own `arguments`.
"""
