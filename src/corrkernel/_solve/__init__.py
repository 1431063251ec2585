"""From a prior and observations to estimates: exact, local and Kalman solves."""
