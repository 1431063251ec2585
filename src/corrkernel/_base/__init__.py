"""What every layer may use: array types, checks, limits, threads and progress reports."""
