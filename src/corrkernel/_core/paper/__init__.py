"""The paper's other methods, as `corrkernel.methods` exports them.

Users call these functions directly, so each checks its own `arguments`.
"""
