"""What every layer may use: array types and progress reports."""
